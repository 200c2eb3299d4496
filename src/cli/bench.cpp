#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "backend/registry.hpp"
#include "backend/tuned/cpu/backend.hpp"
#include "check/check.hpp"
#include "cli/choices.hpp"
#include "cli/commands.hpp"
#include "core/error.hpp"
#include "data/classes.hpp"
#include "io/model_file.hpp"
#include "report/layer_times.hpp"
#include "report/setting.hpp"

namespace pragmanet::cli {
namespace {

constexpr int kFormatVersion = 1;
constexpr Index kUsualSteps = 20, kFewestSteps = 3;
constexpr double kPatienceMs = 10'000;

/// One batch: noise, or a subset of --data in which every class has its share.
DataSet batch_for(const Options& options, const Model& model, Index outputs) {
  if (options.data) {
    DataRequest request = data_request(options, model);
    request.train = model.recipe.batch;
    request.test = 0;
    request.outputs = outputs;
    return load_data(request);
  }
  const Index classes = outputs > 0 ? outputs : model.classes();
  return {"generated",
          numbered_classes(classes),
          generate_images(model.graph.input(), model.recipe.batch, classes, model.recipe.seed),
          {}};
}

/// A fast wrong answer is no result.
void require_correct_kernels(const Graph& graph, const Replica& replica, const BackendOptions& options) {
  std::set<std::pair<std::string, std::string>> planned;  // Back end and kernel.
  for (const Timer& timer : replica.timers()) {
    planned.emplace(timer.backend, timer.pass == Pass::update ? "sgd"
                                   : timer.layer == Timer::kNoLayer
                                       ? "batch"
                                       : name_of(graph.layers()[timer.layer].operation));
  }
  for (const auto& [backend, kernel] : planned) {
    const auto outcome =
        check::check_kernel(kernel, make_backend(backend, replica.device(), options), replica.device(), true);
    if (outcome && !outcome->failures.empty()) {
      throw Error("the {} kernel of {} is wrong, so nothing was timed: {}", kernel, backend,
                  outcome->failures.front());
    }
  }
}

}  // namespace

void run_bench(const Options& options) {
  Model model = with_options(load_model(options.model.value()), options);
  require_image_for_each_device(model.recipe.batch, options.devices);
  const Execution execution = choose_execution(options);
  const StartingPoint start(options);
  const DataSet data = batch_for(options, model, start.outputs(model));
  model = fit_to_classes(model, std::ssize(data.class_names));

  Replicas replicas(model, execution, {.training = data.train.size(), .image_bytes = data.train.bytes()});
  require_correct_kernels(model.graph, replicas.front(), execution.options);
  const std::vector<float> weights = start.weights(model);
  replicas.set_training_images(data.train);
  const auto step = [&]() -> const StepResult& {
    replicas.set_weights(weights);  // Sparsity changes as a network learns, and the time with it.
    const StepResult& result = replicas.step({0, data.train.size()}, 0, model.recipe.rate);
    if (!std::isfinite(result.loss)) throw Error("the loss is not finite, so the times would mean nothing");
    return result;
  };
  const double warm_up_ms = step().ms;
  LayerTimes times;
  for (const Stopwatch watch; times.steps() < options.steps.value_or(kUsualSteps);) {
    times.add(step());
    if (!options.steps && times.steps() >= kFewestSteps && watch.elapsed() > kPatienceMs) break;
  }

  const double peak = execution.devices.front().is_host() ? cpu::measure_fma_peak(cpu::chosen_tiles()) : 0;
  const Setting setting(execution, replicas, data.name);
  if (options.json) {
    nlohmann::ordered_json result{{"format_version", kFormatVersion},
                                  {"model", model.name},
                                  {"parameters", model.graph.parameter_count()},
                                  {"warm_up_ms", warm_up_ms}};
    if (peak > 0) result["peak_gflops"] = peak;
    result.update(setting.json());
    result.update(times.json());
    fmt::print("{}", json_line(result));
    return;
  }
  fmt::print("{}: {} parameters\n{}\n", model.name, model.graph.parameter_count(), setting.line());
  if (peak > 0) fmt::print("peak: {:.0f} GFLOP/s in a bare loop of multiply-adds\n", peak);
  fmt::print("\n");
  times.print(peak);
}

}  // namespace pragmanet::cli
