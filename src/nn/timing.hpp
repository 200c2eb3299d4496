// A step's timers on one device.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.hpp"
#include "device/track.hpp"

namespace pragmanet {

enum class Pass : std::uint8_t { gather, forward, weight_gradient, data_gradient, loss, reduce, update };

constexpr std::string_view name_of(Pass pass) {
  constexpr std::array kNames{"gather", "forward", "weight_gradient", "data_gradient",
                              "loss",   "reduce",  "update"};
  return kNames[static_cast<std::size_t>(pass)];
}

/// The least that a pass must do: dense arithmetic, and each of its tensors read or written once.
struct Cost {
  double flops_per_sample = 0;
  double bytes_per_sample = 0;
  double bytes_per_call = 0;  ///< Weights and the like, which every slice moves again.
};

/// A stretch of a step that is timed on its own.
struct Timer {
  std::string name;  ///< "conv2", or "conv2+pool2" for a fused kernel.
  Pass pass = Pass::forward;
  std::string backend;  ///< Who runs it.
  Range layers;         ///< Those that it covers, if any.
  Cost cost;

  // In the latest step, over all its slices.
  double ms = 0;
  Index calls = 0;
  Shortcut shortcut = Shortcut::none;

  /// As traces and profilers know it: "conv2 forward".
  std::string label() const { return name + ' ' + std::string(name_of(pass)); }
};

/// All of a device's work goes through here, to be timed to completion and kept in order between back ends.
class Timeline {
 public:
  explicit Timeline(bool timed) : timed_(timed) {}

  /// Returns the timer's number, for `run`.
  Index add(Timer timer) {
    labels_.push_back(timer.label());
    timers_.push_back(std::move(timer));
    return std::ssize(timers_) - 1;
  }

  /// `backend` is whoever may queue the work, or null if it is complete when `work` returns.
  template <class Work>
  void run(Index timer, Backend* backend, const Work& work) {
    if (busy_ != backend) wait();
    busy_ = backend;
    if (!timed_) return annotate(labels_[timer].c_str(), work);
    ++timers_[timer].calls;
    timers_[timer].ms += record({labels_[timer].c_str(), Span::Kind::kernel}, [&] {
      work();
      wait();
    });
  }

  void note(Index timer, Shortcut shortcut) {
    if (shortcut != Shortcut::none) timers_[timer].shortcut = shortcut;
  }

  void wait() {
    if (busy_) std::exchange(busy_, nullptr)->wait();
  }

  void reset() {
    for (Timer& timer : timers_) {
      timer.ms = 0;
      timer.calls = 0;
      timer.shortcut = Shortcut::none;
    }
  }

  const std::vector<Timer>& timers() const { return timers_; }

 private:
  bool timed_;
  Backend* busy_ = nullptr;
  std::vector<Timer> timers_;
  std::vector<std::string> labels_;
};

}  // namespace pragmanet
