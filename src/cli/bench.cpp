#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>

#include "check/check.hpp"
#include "cli/options.hpp"
#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "device/host/host.hpp"
#include "report/profiling/baseline.hpp"
#include "report/profiling/profile.hpp"
#include "report/profiling/roofline.hpp"
#include "report/profiling/step_times.hpp"
#include "report/provenance.hpp"
#include "report/setting.hpp"
#include "run/model.hpp"
#include "run/placement.hpp"
#include "run/training/starting_point.hpp"

namespace pragmanet::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr Index kUsualSteps = 20, kFewestSteps = 5;
constexpr double kPatienceMs = 10'000;

/// One batch: noise, or a subset of --data in which every class has its share.
DataSet batch_for(Options options, const Model& model, const StartingPoint& start) {
  options.data.root = options.data.root.value_or("synthetic");
  if (!options.placement.inference) require_sound(model.recipe, model);
  DataRequest request = start.request(options, model);
  request.train = model.recipe.batch;
  request.test = 0;
  require_host_memory(1.0 * request.train * (request.shape.size() + 12),
                      "a batch of " + counted(request.train, "sample"));
  return load_data(request);
}

struct Measurement {
  std::vector<Setting> settings;  ///< For each back end,
  std::vector<StepTimes> times;   ///< and likewise.
  std::vector<double> pace;       ///< The processor's GFLOP/s between the steps.
};

/// The back ends take each step in turn, so that they meet the same disturbances.
Measurement measure(const Options& options, const std::vector<Execution>& executions, const Model& model,
                    const DataSet& data, const std::vector<float>& weights) {
  Measurement result{.times = std::vector<StepTimes>(executions.size())};
  std::deque<Replicas> contenders;
  for (const Execution& execution : executions) {
    Replicas& replicas = contenders.emplace_back(
        model, execution, Workload{.training = data.train.count, .data_bytes = data.train.resident_bytes()});
    check::require_correct_kernels(model.graph, replicas.front().timers(), execution.devices.front(),
                                   execution.options);
    replicas.set_training_samples(data.train);
    result.settings.emplace_back(execution, replicas, data.name);
  }
  const Index steps = 1 + options.steps.value_or(kUsualSteps);
  const bool all_steps = options.steps || options.output.profile_steps;
  Profile profile(executions, steps, options.output.profile_steps, options.output.trace);
  const std::optional<Spinner> spinner =
      executions.front().on_gpu() ? std::nullopt : std::optional(spinner_for(host_device()));
  const Stopwatch watch;
  const auto is_patient = [&] { return cluster::each_ranks(watch.elapsed()).front() < kPatienceMs; };
  for (Index step = 0; step < steps && (all_steps || step <= kFewestSteps || is_patient()); ++step) {
    profile.before_step(step);
    for (Index i = 0; i < std::ssize(contenders); ++i) {
      // Sparsity changes as a network learns, and the time with it.
      if (step == 0 || !options.placement.inference) contenders[i].set_weights(weights);
      contenders[i].begin_epoch(file_order(data.train.count), {{0, data.train.count}});
      cluster::wait_for_all();
      const StepResult& taken = contenders[i].step({0, data.train.count}, 0, model.recipe.rate_at(0, 1));
      if (!std::isfinite(taken.loss)) throw Error("the loss is not finite, so the times would mean nothing");
      result.times[i].add(taken);
      profile.add(step, taken, i);
    }
    if (spinner) result.pace.push_back(spinner->gflops());
  }
  return result;
}

/// The kernels' rows have the times of one device's share. The row "(step)" has those of the whole batch.
void print_csv(const std::vector<Json>& results) {
  fmt::print("model,device,devices,batch,backend,layer,pass,ran_on,ms,ms_spread,gflops,gbs\n");
  for (const Json& result : results) {
    const auto cell = [](const Json& text) { return csv_cell(text.get<std::string>()); };
    const std::string start =
        fmt::format("{},{},{},{},{}", cell(result["model"]), cell(result["devices"].front()),
                    result["devices"].size(), result["batch"].get<Index>(), cell(result["backend"]));
    for (const Json& row : result["kernels"]) {
      fmt::print("{},{},{},{},{:.4f},{:.4f},{:.2f},{:.2f}\n", start, cell(row["name"]), cell(row["pass"]),
                 cell(row["backend"]), row["ms"].get<double>(), row["ms_spread"].get<double>(),
                 row["gflops"].get<double>(), row["gbs"].get<double>());
    }
    fmt::print("{},(step),all,,{:.4f},{:.4f},,\n", start, result["ms_per_batch"].get<double>(),
               result["ms_spread"].get<double>());
  }
}

}  // namespace

void run_bench(const Options& options) {
  if (options.placement.inference && cluster::place().size > 1)
    throw UsageError("ranks share nothing in inference, so time --inference on one");
  if (options.csv && (options.json || options.baseline))
    throw UsageError("--csv goes with neither --json nor --baseline");
  Model model = chosen_model(options);
  if (options.placement.inference) model.recipe = {.batch = model.recipe.batch, .seed = model.recipe.seed};
  model.recipe.augmentation.reset();
  require_image_for_each_device(model.recipe.batch, options.placement.devices);
  std::vector<Execution> executions = choose_executions(options);
  connect_ranks(executions.front(), options);
  for (Execution& execution : executions) execution.link = executions.front().link;
  const std::optional<Baseline> baseline(options.baseline);
  const StartingPoint start(options);
  const DataSet data = batch_for(options, model, start);
  model = fit_to_data(model, data);
  if (baseline)
    baseline->require_same_work(model.name, model.graph.parameter_count(), data.train.count,
                                options.placement.inference);
  require_room_for(model, executions.front(), !options.placement.inference);

  const auto [settings, times, pace] =
      measure(options, executions, model, data, start.weights(model, data.train));
  const Roofline roofline = Roofline::measured(executions.front(), times.front());
  std::vector<Json> results;
  for (std::size_t i = 0; i < executions.size(); ++i) {
    Json& result = results.emplace_back(Json{{"format_version", kFormatVersion},
                                             {"model", model.name},
                                             {"parameters", model.graph.parameter_count()}});
    result.update(settings[i].json());
    result.update(roofline.json(times[i]));
    if (!pace.empty()) result["pace_gflops"] = estimate(pace).median;
    if (baseline) result["baseline"] = baseline->compare(result);
  }
  if (options.csv) return print_csv(results);
  if (options.json) {
    if (results.size() > 1) results.front()["others"] = std::vector(results.begin() + 1, results.end());
    return fmt::print("{}", json_line(results.front()));
  }

  fmt::print("{}: {} parameters\n", model.name, model.graph.parameter_count());
  print_provenance(executions.front().on_gpu());
  std::vector<Contender> contenders;
  for (std::size_t i = 0; i < executions.size(); ++i) {
    fmt::print("\n{}\n", settings[i].line());
    roofline.print(times[i]);
    contenders.push_back({executions[i].backend, &times[i]});
    if (!baseline) continue;
    fmt::print("\n");
    Baseline::print(results[i]["baseline"]);
  }
  if (contenders.size() < 2) return;
  fmt::print("\n");
  print_side_by_side(model.graph, contenders);
}

}  // namespace pragmanet::cli
