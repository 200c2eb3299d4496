// Where the host's threads run: each on a core of its own, and a replica's all in one group of cores.
#pragma once

#include <vector>

#include "core/files.hpp"
#include "core/index.hpp"

namespace pragmanet {

/// As Linux numbers them.
using Processors = std::vector<int>;

/// The hardware threads of each core, in the order of the NUMA nodes. `folder` is /sys/devices/system/cpu.
std::vector<Processors> cores_of(const Processors& allowed, const Path& folder);

/// Some of the host's threads, and where they may run.
class CoreGroup {
 public:
  /// Part `which` of `count`, of these cores and threads. With no cores, it places nothing.
  CoreGroup(const std::vector<Processors>& cores, int threads, Index which, Index count);

  /// Lets groups place their threads. A library's threads are its program's, so only `main` calls this.
  static void take_charge();

  /// One for each replica; or none, if they must run in turn on all threads.
  static std::vector<CoreGroup> for_replicas(Index count);

  /// The one that the calling thread is Inside; or else that of all threads, if they are ours to place.
  static const CoreGroup* current();

  /// Null outside any.
  static const CoreGroup* entered();

  /// The calling thread's regions keep to the group while this lives.
  class Inside {
   public:
    explicit Inside(const CoreGroup& group);
    ~Inside();
    Inside(const Inside&) = delete;
  };

  int threads() const { return threads_; }

  /// Threads are pinned if there is one for each core or for each hardware thread. Fewer might meet another
  /// program's. Thread 0 is never pinned, since the threads that it starts would inherit that.
  const Processors& place_of(int thread) const;

  /// Moves the calling thread there, unless it is there already.
  void seat(int thread) const;

 private:
  int threads_;
  Processors all_;
  std::vector<Processors> seats_;
};

}  // namespace pragmanet
