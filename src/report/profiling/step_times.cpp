#include "report/profiling/step_times.hpp"

#include <fmt/format.h>

namespace pragmanet {

void StepTimes::add(const StepResult& step) {
  if (step_ms_.empty()) {
    images_ = step.images;
    devices_ = std::ssize(step.devices);
    timers_.assign(step.devices.front().timers.begin(), step.devices.front().timers.end());
    for (auto* series : {&timer_ms_, &device_ms_, &shares_done_}) series->resize(timers_.size());
    for (const DeviceStep& device : step.devices) bytes_moved_ += device.bytes_moved;
  }
  if (step.images != images_ ||
      !std::ranges::equal(timers_, step.devices.front().timers, {}, &Timer::label, &Timer::label))
    return;
  if (!step_ms_.empty() && step.ranks.size() > 1) {
    ranks_.resize(step.ranks.size());
    for (std::size_t i = 0; i < ranks_.size(); ++i)
      ranks_[i].waited_ms.push_back(static_cast<float>(step.ranks[i].waited_ms));
    ++ranks_[std::ranges::min_element(step.ranks, {}, &RankStep::waited_ms) - step.ranks.begin()].slowest;
  }
  if (std::ssize(step_ms_) == kMostKept * stride_) thin_out();
  const bool kept = std::ssize(step_ms_) % stride_ == 0;
  step_ms_.push_back(static_cast<float>(step.ms()));
  for (std::size_t i = 0; i < timers_.size(); ++i) {
    double sum = 0, on_device = 0, skipped = 0;
    for (const DeviceStep& device : step.devices) {
      sum += device.timers[i].ms;
      on_device += device.timers[i].device_ms;
      skipped += device.timers[i].skipped / std::max<Index>(device.timers[i].calls, 1);
      timers_[i].shortcut = std::max(timers_[i].shortcut, device.timers[i].shortcut);
    }
    if (!kept) continue;
    timer_ms_[i].push_back(static_cast<float>(sum / devices_));
    device_ms_[i].push_back(static_cast<float>(on_device / devices_));
    shares_done_[i].push_back(static_cast<float>(1 - skipped / devices_));
  }
}

void StepTimes::thin_out() {
  stride_ *= 2;
  for (auto* series : {&timer_ms_, &device_ms_, &shares_done_}) {
    for (std::vector<float>& values : *series) {
      for (Index i = 0; i < kMostKept / 2; ++i) values[i] = values[2 * i];
      values.resize(kMostKept / 2);
    }
  }
}

std::vector<KernelTime> StepTimes::kernels() const {
  const double samples = 1.0 * images_ / devices_;
  std::vector<float> totals(ceil_div(std::ssize(step_ms_), stride_));
  for (const std::vector<float>& ms : timer_ms_)
    std::ranges::transform(ms, totals, totals.begin(), std::plus{});
  std::vector<KernelTime> kernels;
  for (std::size_t i = 0; i < timers_.size(); ++i) {
    const Timer& timer = timers_[i];
    if (timer.calls == 0) continue;
    std::vector<float> shares(totals.size());
    std::ranges::transform(timer_ms_[i], totals, shares.begin(), std::divides{});
    kernels.push_back(
        {.name = timer.layers.size() > 0 ? timer.name : fmt::format("({})", name_of(timer.pass)),
         .pass = timer.pass,
         .backend = timer.backend,
         .layers = timer.layers,
         .ms = estimate(steady(timer_ms_[i])),
         .device_ms = estimate(steady(device_ms_[i])).median,
         .share = estimate(steady(shares)),
         .warm_up_ms = timer_ms_[i].front(),
         .flops = timer.cost.flops_per_sample * samples,
         .bytes = timer.cost.bytes_per_sample * samples + timer.cost.bytes_per_call * timer.calls,
         .calls = timer.calls,
         .shortcut = timer.shortcut,
         .share_done = estimate(steady(shares_done_[i])).median});
  }
  return kernels;
}

}  // namespace pragmanet
