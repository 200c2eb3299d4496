// A step's timers on one device.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.hpp"
#include "device/queue.hpp"
#include "device/track.hpp"

namespace pragmanet {

enum class Pass : std::uint8_t { gather, forward, weight_gradient, data_gradient, loss, reduce, update };

constexpr std::string_view name_of(Pass pass) {
  constexpr std::array kNames{"gather", "forward", "weight_gradient", "data_gradient",
                              "loss",   "reduce",  "update"};
  return kNames.at(static_cast<std::size_t>(pass));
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
  double device_ms = 0;  ///< By the GPU's own clock, if the work went through a queue.
  Index calls = 0;
  Shortcut shortcut = Shortcut::none;
  double skipped = 0;  ///< The share of the dense arithmetic, summed over the calls.

  /// As traces and profilers know it: "conv2 forward".
  std::string label() const { return name + ' ' + std::string(name_of(pass)); }
};

/// All of a device's work goes through here, to be timed to completion and kept in order between back ends.
class Timeline {
 public:
  explicit Timeline(bool timed, Queue* queue = nullptr) : timed_(timed), queue_(queue) {}

  /// Returns the timer's number, for `run`.
  Index add(Timer timer) {
    labels_.push_back(timer.label());
    timers_.push_back(std::move(timer));
    return std::ssize(timers_) - 1;
  }

  /// `backend` is whoever may queue the work, or null if it is complete when `work` returns.
  template <class Work>
  void run(Index timer, Backend* backend, const Work& work) {
    Queue* const queue = backend && backend->can_queue() ? queue_ : nullptr;
    if (queue ? busy_ != nullptr : !busy_ || busy_ != backend) wait();
    if (!queue) busy_ = backend;
    const Queue::Open open(queue);
    if (!timed_) return annotate(labels_[timer].c_str(), work);
    ++timers_[timer].calls;
    timers_[timer].ms += record({labels_[timer].c_str(), Span::Kind::kernel}, [&] {
      if (queue) queue->mark(start_);
      work();
      if (queue) queue->mark(end_);
      wait();
    });
    if (queue) timers_[timer].device_ms += Queue::ms_between(start_, end_);
  }

  void note(Index timer, Effort effort) {
    if (effort.shortcut != Shortcut::none) timers_[timer].shortcut = effort.shortcut;
    timers_[timer].skipped += 1 - effort.share;
  }

  void wait() {
    if (busy_) std::exchange(busy_, nullptr)->wait();
    if (queue_) queue_->wait();
  }

  /// After this, all work so far is either complete or before the event.
  void mark(Queue::Event& event) {
    if (busy_ || !queue_ || !queue_->defers()) return wait();
    queue_->mark(event);
  }

  void reset() {
    for (Timer& timer : timers_) {
      timer.ms = timer.device_ms = timer.skipped = 0;
      timer.calls = 0;
      timer.shortcut = Shortcut::none;
    }
  }

  const std::vector<Timer>& timers() const { return timers_; }

 private:
  bool timed_;
  Queue* queue_;
  Queue::Event start_, end_;
  Backend* busy_ = nullptr;  // With work of its own, outside the queue.
  std::vector<Timer> timers_;
  std::vector<std::string> labels_;
};

}  // namespace pragmanet
