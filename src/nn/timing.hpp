// A step's timers on one device.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.hpp"
#include "device/stopwatch.hpp"

namespace pragmanet {

enum class Pass : std::uint8_t { gather, forward, weight_gradient, data_gradient, loss, reduce, update };

constexpr std::string_view name_of(Pass pass) {
  constexpr std::array kNames{"gather", "forward", "weight_gradient", "data_gradient",
                              "loss",   "reduce",  "update"};
  return kNames[static_cast<std::size_t>(pass)];
}

/// A stretch of a step that is timed on its own.
struct Timer {
  static constexpr Index kNoLayer = -1;

  std::string name;  ///< "conv2", or "conv2+pool2" for a fused kernel.
  Pass pass = Pass::forward;
  std::string backend;     ///< Who runs it.
  Index layer = kNoLayer;  ///< The first layer that it covers.
  double flops_per_sample = 0;
  double ms = 0;  ///< In the latest step, summed over its slices.
};

/// All of a device's work goes through here, to be timed to completion and kept in order between back ends.
class Timeline {
 public:
  explicit Timeline(bool timed) : timed_(timed) {}

  /// Returns the timer's number, for `run`.
  Index add(Timer timer) {
    timers_.push_back(std::move(timer));
    return std::ssize(timers_) - 1;
  }

  /// `backend` is whoever may queue the work, or null if it is complete when `work` returns.
  template <class Work>
  void run(Index timer, Backend* backend, const Work& work) {
    if (busy_ != backend) wait();
    busy_ = backend;
    if (!timed_) return work();
    const Stopwatch watch;
    work();
    wait();
    timers_[timer].ms += watch.elapsed();
  }

  void wait() {
    if (busy_) std::exchange(busy_, nullptr)->wait();
  }

  void reset() {
    for (Timer& timer : timers_) timer.ms = 0;
  }

  const std::vector<Timer>& timers() const { return timers_; }

 private:
  bool timed_;
  Backend* busy_ = nullptr;
  std::vector<Timer> timers_;
};

}  // namespace pragmanet
