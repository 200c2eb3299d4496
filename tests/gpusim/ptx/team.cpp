#include "ptx/team.hpp"

#include <algorithm>
#include <utility>

namespace gpusim {
namespace {

// Operands of a barrier.
enum : uint8_t { kNumber, kThreads, kResult, kVote };

void step_past_barrier(Warp& warp) {
  for (const Path& path : std::exchange(warp.paths, {})) warp.add({path.at + 1, path.frame, path.lanes});
}

}  // namespace

void Team::prepare(const Launch& launch) {
  launch_ = &launch;
  counts = {};
  known_regions.clear();
  warps_ = std::span(all_warps_).first((launch.threads() + kWarpSize - 1) / kWarpSize);
}

void Team::run(uint64_t index) {
  index_ = index;
  shared.clear();
  std::ranges::fill(passed_by_, 0);
  for (size_t i = 0; i < warps_.size(); ++i) {
    const int lanes = std::min<uint64_t>(launch_->threads() - i * kWarpSize, kWarpSize);
    warps_[i].start(*this, i, kAllLanes >> (kWarpSize - lanes), launch_->kernel);
  }
  for (;;) {
    for (Warp& warp : warps_) warp.run();
    if (std::ranges::none_of(warps_, &Warp::live)) return;
    if (!release_barriers() && !wake_yielded()) report_deadlock();
  }
}

// The barrier that all the warp's remaining lanes wait at, or -1.
int Team::barrier_of(const Warp& warp) const {
  if (!warp.live ||
      !std::ranges::all_of(warp.paths, [](const Path& p) { return p.state == Path::kAwaitsTeam; }))
    return -1;
  const Path& first = warp.paths.front();
  const uint32_t number = first.value(first.at->operands[kNumber]);
  if (number >= kBarriers)
    warp.fault(*first.at, *Lanes(first.lanes), format("there is no barrier %u", number));
  for (const Path& path : warp.paths) {
    if (path.value(path.at->operands[kNumber]) != number) return -1;
    if (path.at != first.at && path.at->ordered && first.at->ordered)
      warp.fault(*path.at, *Lanes(path.lanes),
                 format("divergent barrier: thread %d of the same warp waits at PTX line %d instead",
                        warp.index * kWarpSize + *Lanes(first.lanes), first.at->line));
  }
  return number;
}

// As in hardware, barriers count whole warps, and one without a count ignores warps that have exited.
bool Team::release_barriers() {
  bool released = false;
  std::vector<Warp*> waiting[kBarriers];
  for (Warp& warp : warps_) {
    const int number = barrier_of(warp);
    if (number < 0) continue;
    const Path& path = warp.paths.front();
    const uint32_t threads = path.value(path.at->operands[kThreads]);
    const size_t needed =
        threads ? (threads + kWarpSize - 1) / kWarpSize : std::ranges::count_if(warps_, &Warp::live);
    if (BarrierKind(path.at->mode) == BarrierKind::kArrive) {
      ++passed_by_[number];
      step_past_barrier(warp);
      released = true;
    } else {
      waiting[number].push_back(&warp);
    }
    if (waiting[number].size() + passed_by_[number] < needed) continue;
    release(std::exchange(waiting[number], {}));
    passed_by_[number] = 0;
    released = true;
  }
  return released;
}

void Team::release(const std::vector<Warp*>& waiting) {
  shared.synchronize();
  uint32_t voters = 0, ayes = 0;
  for (const Warp* warp : waiting)
    for (const Path& path : warp->paths)
      if (BarrierKind(path.at->mode) >= BarrierKind::kCount) {
        voters += std::popcount(path.lanes);
        ayes += std::popcount(path.lanes & path.predicate(path.at->operands[kVote]));
      }
  for (Warp* warp : waiting) {
    for (const Path& path : warp->paths) {
      const auto kind = BarrierKind(path.at->mode);
      if (kind < BarrierKind::kCount) continue;
      Mask& result = path.predicate(path.at->operands[kResult]);
      if (kind == BarrierKind::kCount)
        for (int lane : Lanes(path.lanes)) (&result)[lane] = ayes;
      else
        result = (kind == BarrierKind::kAnd ? ayes == voters : ayes > 0) ? result | path.lanes
                                                                         : result & ~path.lanes;
    }
    step_past_barrier(*warp);
  }
}

bool Team::wake_yielded() {
  bool woken = false;
  for (Warp& warp : warps_)
    for (Path& path : warp.paths)
      if (path.state == Path::kYielded) path.state = Path::kReady, woken = true;
  return woken;
}

void Team::report_deadlock() const {
  const Warp& warp = *std::ranges::find_if(warps_, &Warp::live);
  const Path& stuck = warp.paths.front();
  std::string others = "the threads it waits for have exited";
  for (const Warp& other : warps_)
    for (const Path& path : other.paths)
      if (path.at != stuck.at)
        others = format("thread %d waits at PTX line %d", other.index * kWarpSize + *Lanes(path.lanes),
                        path.at->line);
  warp.fault(*stuck.at, *Lanes(stuck.lanes), "deadlock: " + others);
}

}  // namespace gpusim
