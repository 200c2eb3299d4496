#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "train/events.hpp"

namespace pragmanet {

/// The median time of each layer and pass, over the steps of the largest batch size. With several devices a
/// layer's time is their mean, each on its own share.
class LayerTimes final : public Observer {
 public:
  void on_step(const StepEvent& event) override { add(event.result); }
  void add(const StepResult& step);

  Index steps() const { return std::ssize(step_ms_); }
  double median_step_ms() const;

  /// `peak_gflops` is the device's ceiling, or 0 if that wasn't measured.
  void print(double peak_gflops = 0) const;
  nlohmann::ordered_json json() const;

 private:
  struct Row;
  std::vector<Row> rows() const;

  Index images_ = 0, devices_ = 1;
  std::vector<Timer> timers_;
  std::vector<std::vector<float>> timer_ms_;  // [timer][step]
  std::vector<float> step_ms_;
};

}  // namespace pragmanet
