#include "report/profiling/roofline.hpp"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "core/text.hpp"
#include "report/table.hpp"

namespace pragmanet {
namespace {

using Json = nlohmann::ordered_json;

/// A layer's passes side by side.
Json by_layer(const std::vector<KernelTime>& kernels) {
  Json layers = Json::array();
  std::map<Index, std::size_t> place_of_layer;
  for (const KernelTime& kernel : kernels) {
    const std::size_t place = kernel.layers.size() > 0
                                  ? place_of_layer.emplace(kernel.layers.begin, layers.size()).first->second
                                  : layers.size();
    if (place == layers.size()) {
      layers.push_back({{"name", kernel.name},
                        {"backend", kernel.backend},
                        {"ms", 0.0},
                        {"gflops", 0.0},
                        {"forward_ms", 0.0},
                        {"weight_gradient_ms", 0.0},
                        {"data_gradient_ms", 0.0},
                        {"update_ms", 0.0}});
    }
    Json& layer = layers[place];
    auto& backend = layer["backend"].get_ref<std::string&>();
    if (std::ranges::count(split(backend, '+'), kernel.backend) == 0) backend += "+" + kernel.backend;
    const double before = layer["ms"], after = before + kernel.ms.median;
    layer["gflops"] = (layer["gflops"].get<double>() * before + kernel.flops / 1e6) / after;
    layer["ms"] = after;
    if (const std::string key = fmt::format("{}_ms", name_of(kernel.pass)); layer.contains(key))
      layer[key] = kernel.ms.median;
  }
  return layers;
}

void print_ceilings(const Ceilings& ceilings, const char* when) {
  const auto unit = [](const char* name, double gflops) {
    return gflops > 0 ? fmt::format("{:.0f} in {}, ", gflops, name) : "";
  };
  fmt::print("ceilings, measured {}: {:.0f} GFLOP/s in fp32, {}{:.1f} GB/s from memory, {:.1f} us a launch\n",
             when, ceilings.fma_gflops,
             unit("tf32", ceilings.tf32_gflops) + unit("bf16", ceilings.bf16_gflops), ceilings.memory_gbs,
             ceilings.launch_us);
}

void print_waits(const StepTimes& times) {
  if (times.ranks().empty()) return;
  Table table({"rank", "ms waited a step", "steps in which it was waited for"}, 1);
  for (std::size_t i = 0; i < times.ranks().size(); ++i) {
    const StepTimes::Rank& rank = times.ranks()[i];
    table.add({std::to_string(i), fmt::format("{:.3f}", estimate(rank.waited_ms).median),
               std::to_string(rank.slowest)});
  }
  table.print();
}

}  // namespace

Roofline Roofline::measured(const Execution& execution, const StepTimes& times) {
  Roofline roofline(execution);
  // A longer run can afford to wait out a disturbance.
  const double run_ms = times.warm_up_ms() + times.steady_steps() * estimate(times.step_ms()).median;
  const int attempts = static_cast<int>(std::clamp(run_ms / 50, 4.0, 100.0));
  if (execution.timers) roofline.ceilings_ = measure_and_store_ceilings(execution, attempts);
  return roofline;
}

Roofline Roofline::stored(const Execution& execution, bool may_measure) {
  constexpr int kAttempts = 10;
  Roofline roofline(execution);
  if (!execution.timers) return roofline;
  roofline.ceilings_ = stored_ceilings(execution);
  roofline.earlier_ = roofline.ceilings_.has_value();
  if (!roofline.earlier_ && may_measure)
    roofline.ceilings_ = measure_and_store_ceilings(execution, kAttempts);
  return roofline;
}

Ceilings Roofline::own_ceilings() const {
  Ceilings ceilings = ceilings_.value_or(Ceilings{});
  for (double* rate : {&ceilings.fma_gflops, &ceilings.bf16_gflops, &ceilings.memory_gbs})
    *rate /= std::max<Index>(groups_, 1);
  return ceilings;
}

Ceilings Roofline::ceilings_over(const std::vector<KernelTime>& kernels) const {
  Ceilings ceilings = own_ceilings();
  for (const KernelTime& kernel : kernels) {
    if (const double done = kernel.gflops() * kernel.share_done; done > ceilings.gflops(precision_))
      ceilings.fma_gflops = ceilings.tf32_gflops = ceilings.bf16_gflops = done;
  }
  return ceilings;
}

Roofline::Limit Roofline::limit_of(const KernelTime& kernel, const Ceilings& ceilings) const {
  if (!ceilings_) return {"", 0};
  const double memory_ms = ceilings.memory_gbs > 0 ? kernel.bytes / ceilings.memory_gbs / 1e6 : 0;
  const bool cached = memory_ms > kernel.ms.median;
  // A small kernel can run on one thread, with no launch.
  const double launch_ms = std::min(kernel.calls * ceilings.launch_us / 1000, kernel.ms.median);
  return std::ranges::max(
      std::array{
          Limit{"compute", kernel.flops * kernel.share_done / ceilings.gflops(precision_) / 1e6, cached},
          Limit{"memory", cached ? 0 : memory_ms, cached}, Limit{"launch", launch_ms, cached}},
      {}, &Limit::ms);
}

void Roofline::print_table(const std::vector<KernelTime>& kernels) const {
  const bool two_clocks =
      std::ranges::any_of(kernels, [](const KernelTime& kernel) { return kernel.device_ms > 0; });
  Table table({"layer", "back end", "pass", "ms", "+-", "warm-up", "share", "GFLOP/s", "GB/s", "of ceiling",
               "set by", two_clocks ? "ms on the GPU" : "", ""},
              3);
  std::set<std::string> notes;
  const Ceilings ceilings = ceilings_over(kernels);
  if (ceilings_ && ceilings.gflops(precision_) > own_ceilings().gflops(precision_)) {
    notes.insert(
        fmt::format("the machine was busy when its ceilings were measured, so rows are held to the best "
                    "one's {:.0f} GFLOP/s",
                    ceilings.gflops(precision_)));
  }
  for (const KernelTime& kernel : kernels) {
    const Limit limit = limit_of(kernel, ceilings);
    std::string mark(name_of(kernel.shortcut));
    if (kernel.shortcut == Shortcut::unfused) {
      notes.insert(mark + ": cuDNN refused to fuse the bias and ReLU, which took two more sweeps");
    } else if (!mark.empty()) {
      notes.insert(mark + ": it skips arithmetic, which GFLOP/s still counts and its ceiling doesn't");
    } else if (limit.cached) {
      mark = "cached";
      notes.insert(
          mark + ": it outran the memory, so its tensors were in a cache, and the memory is not its ceiling");
    }
    table.add({kernel.name, kernel.backend, std::string(name_of(kernel.pass)),
               fmt::format("{:.3f}", kernel.ms.median), fmt::format("{:.3f}", kernel.ms.spread),
               fmt::format("{:.3f}", kernel.warm_up_ms), fmt::format("{:.1f}%", 100 * kernel.share.median),
               kernel.flops > 0 ? fmt::format("{:.1f}", kernel.gflops()) : "",
               fmt::format("{:.1f}", kernel.gbs()),
               ceilings_ ? fmt::format("{:.0f}%", 100 * limit.ms / kernel.ms.median) : "", limit.name,
               kernel.device_ms > 0 ? fmt::format("{:.3f}", kernel.device_ms) : "", mark});
  }
  table.print();
  for (const std::string& note : notes) fmt::print("{}\n", note);
}

void Roofline::print(const StepTimes& times) const {
  if (timed_) {
    print_table(times.kernels());
    if (times.devices() > 1)
      fmt::print("a row is the mean over {} devices, each on its share of the batch\n", times.devices());
    if (ceilings_) {
      print_ceilings(*ceilings_, earlier_ ? "earlier" : "now");
    } else {
      fmt::print(
          "ceilings: there was no time left to measure them; 'bench' does, and keeps them for later runs\n");
    }
  }
  print_waits(times);
  print_step_time(times);
}

Json Roofline::json(const StepTimes& times) const {
  const std::vector<float> steps = times.step_ms();
  const std::vector<KernelTime> kernels = times.kernels();
  Json result{{"batch", times.images()},
              {"steps", times.steady_steps()},
              {"ms_per_batch", estimate(steps).median},
              {"ms_spread", estimate(steps).spread},
              {"ms_min", std::ranges::min(steps)},
              {"ms_max", std::ranges::max(steps)},
              {"warm_up_ms", times.warm_up_ms()},
              {"bytes_moved", times.bytes_moved()},
              {"layers", by_layer(kernels)},
              {"kernels", Json::array()}};
  for (const StepTimes::Rank& rank : times.ranks())
    result["waits"].push_back({{"ms", estimate(rank.waited_ms).median}, {"slowest", rank.slowest}});
  if (!ceilings_) return result;
  result["peak_gflops"] = ceilings_->gflops(precision_);
  result["ceilings"] = {{"fma_gflops", ceilings_->fma_gflops},
                        {"tf32_gflops", ceilings_->tf32_gflops},
                        {"bf16_gflops", ceilings_->bf16_gflops},
                        {"memory_gbs", ceilings_->memory_gbs},
                        {"launch_us", ceilings_->launch_us}};
  const Ceilings ceilings = ceilings_over(kernels);
  for (const KernelTime& kernel : kernels) {
    const Limit limit = limit_of(kernel, ceilings);
    result["kernels"].push_back({{"name", kernel.name},
                                 {"pass", name_of(kernel.pass)},
                                 {"backend", kernel.backend},
                                 {"ms", kernel.ms.median},
                                 {"ms_spread", kernel.ms.spread},
                                 {"warm_up_ms", kernel.warm_up_ms},
                                 {"share", kernel.share.median},
                                 {"share_spread", kernel.share.spread},
                                 {"gflops", kernel.gflops()},
                                 {"gbs", kernel.gbs()},
                                 {"of_ceiling", limit.ms / kernel.ms.median},
                                 {"ceiling", limit.name},
                                 {"shortcut", name_of(kernel.shortcut)},
                                 {"share_done", kernel.share_done}});
    if (kernel.device_ms > 0) result["kernels"].back()["device_ms"] = kernel.device_ms;
  }
  return result;
}

void print_step_time(const StepTimes& times) {
  const std::vector<float> steps = times.step_ms();
  const Estimate ms = estimate(steps);
  if (times.steady_steps() == 0) {
    fmt::print("{:.3f} ms per batch of {}; this is the warm-up, since no other step was as large\n",
               ms.median, times.images());
    return;
  }
  fmt::print("warm-up: {:.3f} ms for the first step, which no median counts; a step copies {}\n",
             times.warm_up_ms(), byte_size(times.bytes_moved()));
  fmt::print("{:.3f} ms per batch of {}, {:.0f} images/s (median of {}, +- {:.3f}; {:.3f} to {:.3f} ms)\n",
             ms.median, times.images(), 1000 * times.images() / ms.median,
             counted(times.steady_steps(), "step"), ms.spread, std::ranges::min(steps),
             std::ranges::max(steps));
}

}  // namespace pragmanet
