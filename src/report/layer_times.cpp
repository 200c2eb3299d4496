#include "report/layer_times.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "report/table.hpp"

namespace pragmanet {
namespace {

constexpr std::array kColumns{Pass::forward, Pass::weight_gradient, Pass::data_gradient, Pass::update};

double median(std::vector<float> values) {
  std::ranges::sort(values);
  return (static_cast<double>(values[values.size() / 2]) + values[(values.size() - 1) / 2]) / 2;
}

}  // namespace

struct LayerTimes::Row {
  std::string name, backend;
  std::map<Pass, double> pass_ms;
  double ms = 0;
  double flops = 0;

  double gflops() const { return flops / ms / 1e6; }
};

void LayerTimes::add(const StepResult& step) {
  if (step.images < images_) return;
  if (step.images > images_) {
    images_ = step.images;
    devices_ = std::ssize(step.devices);
    timers_.assign(step.devices.front().timers.begin(), step.devices.front().timers.end());
    timer_ms_.assign(timers_.size(), {});
    step_ms_.clear();
  }
  step_ms_.push_back(static_cast<float>(step.ms));
  for (std::size_t i = 0; i < timers_.size(); ++i) {
    double sum = 0;
    for (const DeviceStep& device : step.devices) sum += device.timers[i].ms;
    timer_ms_[i].push_back(static_cast<float>(sum / devices_));
  }
}

double LayerTimes::median_step_ms() const { return median(step_ms_); }

/// None if the timers were off.
std::vector<LayerTimes::Row> LayerTimes::rows() const {
  std::vector<Row> rows;
  std::map<Index, std::size_t> row_of_layer;
  for (std::size_t i = 0; i < timers_.size(); ++i) {
    const Timer& timer = timers_[i];
    const double ms = median(timer_ms_[i]);
    if (ms == 0) continue;
    const bool of_a_layer = timer.layer != Timer::kNoLayer;
    const std::size_t place =
        of_a_layer ? row_of_layer.emplace(timer.layer, rows.size()).first->second : rows.size();
    if (place == rows.size())
      rows.push_back({of_a_layer ? timer.name : fmt::format("({})", name_of(timer.pass)), timer.backend});
    Row& row = rows[place];
    if (row.backend.find(timer.backend) == std::string::npos) row.backend += "+" + timer.backend;
    row.pass_ms[timer.pass] = ms;
    row.ms += ms;
    row.flops += timer.flops_per_sample * images_ / devices_;
  }
  return rows;
}

void LayerTimes::print(double peak_gflops) const {
  const std::vector<Row> all = rows();
  if (!all.empty()) {
    double total = 0;
    for (const Row& row : all) total += row.ms;
    Table table({"layer", "back end", "forward", "weight grad", "data grad", "update", "ms", "share",
                 "GFLOP/s", peak_gflops > 0 ? "of peak" : ""},
                2);
    for (const Row& row : all) {
      Table::Row cells{row.name, row.backend};
      for (const Pass pass : kColumns)
        cells.push_back(row.pass_ms.contains(pass) ? fmt::format("{:.3f}", row.pass_ms.at(pass)) : "");
      cells.insert(cells.end(),
                   {fmt::format("{:.3f}", row.ms), fmt::format("{:.1f}%", 100 * row.ms / total)});
      if (row.flops > 0) cells.push_back(fmt::format("{:.0f}", row.gflops()));
      if (row.flops > 0 && peak_gflops > 0)
        cells.push_back(fmt::format("{:.0f}%", 100 * row.gflops() / peak_gflops));
      table.add(cells);
    }
    table.print();
    fmt::print("GFLOP/s counts dense arithmetic, even where a kernel skips zeros.\n");
    if (devices_ > 1)
      fmt::print("A row is the mean over {} devices, each on its share of the batch.\n", devices_);
  }
  const auto [fastest, slowest] = std::ranges::minmax(step_ms_);
  fmt::print("{:.3f} ms per batch of {}, {:.0f} images/s (median of {}; {:.3f} to {:.3f} ms)\n",
             median_step_ms(), images_, 1000 * images_ / median_step_ms(), counted(steps(), "step"), fastest,
             slowest);
}

nlohmann::ordered_json LayerTimes::json() const {
  nlohmann::ordered_json layers = nlohmann::ordered_json::array();
  for (const Row& row : rows()) {
    nlohmann::ordered_json& layer = layers.emplace_back();
    layer = {{"name", row.name}, {"backend", row.backend}, {"ms", row.ms}, {"gflops", row.gflops()}};
    for (const Pass pass : kColumns)
      layer[fmt::format("{}_ms", name_of(pass))] = row.pass_ms.contains(pass) ? row.pass_ms.at(pass) : 0;
  }
  return {{"batch", images_},
          {"steps", steps()},
          {"ms_per_batch", median_step_ms()},
          {"ms_min", std::ranges::min(step_ms_)},
          {"ms_max", std::ranges::max(step_ms_)},
          {"layers", layers}};
}

}  // namespace pragmanet
