// A running team (a CUDA block): its warps, and the barriers between them.
#pragma once

#include <vector>

#include "driver/launch.hpp"
#include "driver/stats.hpp"
#include "ptx/access.hpp"
#include "ptx/shared.hpp"
#include "ptx/warp.hpp"

namespace gpusim {

// MXCSR: round to nearest, keep subnormal numbers, raise no exception.
constexpr unsigned kDefaultFloatMode = 0x1f80;

class Team {
 public:
  Counts counts;
  SharedMemory shared;
  std::vector<Region> known_regions;  // allocations that this launch has used lately

  void prepare(const Launch& launch);
  void run(uint64_t index);

  const Launch& launch() const { return *launch_; }
  uint64_t index() const { return index_; }

 private:
  static constexpr uint32_t kBarriers = 16;

  int barrier_of(const Warp& warp) const;
  bool release_barriers();
  void release(const std::vector<Warp*>& waiting);
  bool wake_yielded();
  [[noreturn]] void report_deadlock() const;

  const Launch* launch_ = nullptr;
  uint64_t index_ = 0;
  std::array<Warp, kMaxThreadsPerTeam / kWarpSize> all_warps_;
  std::span<Warp> warps_;
  int passed_by_[kBarriers] = {};  // warps that have arrived without waiting
};

}  // namespace gpusim
