#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "cluster/link.hpp"
#include "device/memory.hpp"
#include "device/track.hpp"

namespace pragmanet {

/// Sums gradients over the ranks on a thread of its own, bucket by bucket, while the backward pass goes on.
/// Between `begin` and `wait`, no other thread may use the cluster.
class Exchange {
 public:
  Exchange(cluster::Link& link, Index flat_size);
  ~Exchange();

  /// A flat buffer for each of this rank's replicas. The link may work in the first, which lies in `memory`.
  void begin(std::vector<float*> gradients, Buffer memory);

  /// The replica's gradients are final up to `end`.
  void announce(Index replica, Index end);

  /// Returns when every buffer holds the sum.
  void wait();

  /// The latest step's buckets.
  const Track& track() const { return track_; }

 private:
  void run();
  void sum(Range bucket);

  cluster::Link& link_;
  Index flat_size_;
  std::vector<float*> gradients_;
  Buffer memory_;  // Until the sum is complete.
  Track track_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Index> final_;  // For each replica.
  Index summed_;
  std::exception_ptr failure_;
  std::atomic<bool> awaited_ = false, stopping_ = false;
  std::jthread thread_;
};

}  // namespace pragmanet
