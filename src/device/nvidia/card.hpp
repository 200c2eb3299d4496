#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "device/nvidia/calls.hpp"
#include "device/nvidia/regions.hpp"

namespace pragmanet::nvidia {

/// One call that puts work on a stream.
struct Command {
  /// Commands with the same words do the same. One with none is never put in a graph.
  std::vector<std::uint64_t> words;
  std::function<void(const Command&)> issue;
};

/// Our own stream on a card, and our own copy of the kernels. It shares its memory with OpenMP's device of
/// the same number, and lasts as long as the program.
class Card {
 public:
  explicit Card(int number);

  int number() const { return number_; }
  void* stream() const { return stream_; }

  /// For this thread. OpenMP and the CUDA runtime change it too.
  void make_current() const;

  /// Empty unless the region is a plain SPMD kernel for this card.
  std::optional<Command> launch_of(const Region& region, unsigned shared_bytes);

  /// Lets copies go straight to the other cards, where they can.
  void reach_peers() const;

 private:
  struct Kernel {
    void* function = nullptr;  ///< Null if it can't be queued.
    bool has_environment = false;
    int most_threads = 0;
    unsigned shared_bytes = 0;  ///< The most dynamic shared memory that it has been allowed.
  };

  void* module_of(const Region& region);
  Kernel load(const Region& region);

  int number_, multiprocessors_;
  void *context_ = nullptr, *stream_ = nullptr;
  std::map<const void*, void*> modules_;   // By the first of a library's images.
  std::map<const char*, Kernel> kernels_;  // By the address of the name.
};

}  // namespace pragmanet::nvidia
