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

  /// Sums the first `count` floats over the ranks, into the next `count`. It keeps the memory until it is
  /// done, since MPI can't be told to drop it.
  virtual void start_sum(std::shared_ptr<float> memory, int count) = 0;
  virtual bool sum_is_done() = 0;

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
