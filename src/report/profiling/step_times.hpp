#pragma once

#include <string>
#include <vector>

#include "nn/graph.hpp"
#include "report/statistics.hpp"
#include "train/events.hpp"

namespace pragmanet {

/// One kernel's pass, over the steady steps. With several devices it is their mean, each on its own share.
struct KernelTime {
  std::string name;  ///< In parentheses for work that belongs to no layer: "(gather)".
  Pass pass = Pass::forward;
  std::string backend;
  Range layers;
  Estimate ms;
  double device_ms = 0;  ///< The median by the GPU's own clock, if that was read.
  Estimate share;        ///< Of each step. It is steadier than ms, since most disturbances slow a whole step.
  double warm_up_ms = 0;
  double flops = 0, bytes = 0;  ///< See Cost.
  Index calls = 0;
  Shortcut shortcut = Shortcut::none;  ///< If any step took one.
  double share_done = 1;               ///< The median, of the dense arithmetic.

  double gflops() const { return flops / ms.median / 1e6; }
  double gbs() const { return bytes / ms.median / 1e6; }
};

/// Collects the steps that are like the first, in batch size and in frozen layers. That one is the warm-up,
/// and counts only if it is alone. Of a long run, the kernels' times are kept for evenly spaced steps.
class StepTimes final : public Observer {
 public:
  void on_step(const StepEvent& event) override { add(event.result); }
  void add(const StepResult& step);

  bool is_empty() const { return step_ms_.empty(); }
  Index images() const { return images_; }
  Index devices() const { return devices_; }
  Index bytes_moved() const { return bytes_moved_; }
  Index steady_steps() const { return std::max<Index>(std::ssize(step_ms_) - 1, 0); }
  double warm_up_ms() const { return step_ms_.front(); }
  std::vector<float> step_ms() const { return steady(step_ms_); }

  struct Rank {
    std::vector<float> waited_ms;  ///< In each steady step.
    Index slowest = 0;             ///< In so many of them, the others waited for it.
  };
  const std::vector<Rank>& ranks() const { return ranks_; }

  /// In the order of the step; none if the timers were off.
  std::vector<KernelTime> kernels() const;

 private:
  static constexpr Index kMostKept = 2048;

  void thin_out();
  static std::vector<float> steady(const std::vector<float>& all) {
    return {all.begin() + (all.size() > 1 ? 1 : 0), all.end()};
  }

  Index images_ = 0, devices_ = 1, bytes_moved_ = 0;
  std::vector<Timer> timers_;
  std::vector<std::vector<float>> timer_ms_, device_ms_, shares_done_;  // [timer][step / stride_]
  Index stride_ = 1;
  std::vector<float> step_ms_;
  std::vector<Rank> ranks_;
};

struct Contender {
  std::string backend;
  const StepTimes* times;
};

/// Each back end's times, and its speed over the first's. Layers that any of them fuses share a row in all.
void print_side_by_side(const Graph& graph, const std::vector<Contender>& contenders);

}  // namespace pragmanet
