// What we ask of MPI. Only one thread at a time may call it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pragmanet::cluster {

class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual std::string host() const = 0;

  /// Every rank's bytes, on all ranks or only on rank 0.
  virtual std::vector<std::string> gather(std::string_view own, bool on_all) = 0;
  virtual void broadcast(std::span<std::byte> bytes) = 0;

  /// Sends to the next rank round a ring, and receives from the one before. MPI can't be told to drop a
  /// transfer, so the memory of one that is given up must never be freed.
  virtual void start_passing(std::span<const float> out, std::span<float> in) = 0;
  virtual bool has_passed() = 0;

  /// For a rank that has failed, whatever the others are doing. Returns every rank's cause if all fail within
  /// a second. Otherwise it returns nothing, and at once only on the lowest that failed.
  virtual std::vector<std::string> compare_failures(std::string_view cause) = 0;

  /// All ranks end together,
  virtual void finish() = 0;
  /// or one ends all.
  virtual void abort(int status) = 0;
};

}  // namespace pragmanet::cluster

/// Starts MPI. The transport lasts as long as the process.
extern "C" pragmanet::cluster::Transport* pragmanet_start_mpi();
