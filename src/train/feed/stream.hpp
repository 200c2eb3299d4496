#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "data/samples.hpp"
#include "device/device.hpp"

namespace pragmanet {

/// Reads a sequence of samples ahead of their use, on threads of its own, into a ring of fixed size.
class Stream {
 public:
  /// `slice` is the most that will be taken at once.
  Stream(const Samples& samples, std::vector<std::int32_t> sequence, Index slice);
  ~Stream();

  /// Copies the next `count` to a device, once they have been read. Throws if one of them couldn't be.
  void take(Index count, const Device& device, std::byte* values, std::byte* truth);

  /// How many could be taken with no wait and no failure.
  Index ready();

 private:
  struct Slot {
    bool ready = false;
    std::exception_ptr failure;
  };

  void read_ahead();

  const Samples& samples_;
  std::vector<std::int32_t> sequence_;
  Index capacity_;
  std::vector<std::uint8_t> values_;
  std::vector<float> truth_;  // Targets, or the bits of a label.

  std::mutex mutex_;
  std::condition_variable has_room_, has_sample_;
  std::vector<Slot> slots_;
  Index taken_ = 0, claimed_ = 0;  // Positions in the sequence.
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace pragmanet
