#include <fmt/format.h>

#include "cli/options.hpp"
#include "cluster/cluster.hpp"
#include "core/text.hpp"
#include "report/logs/mlperf_log.hpp"
#include "report/logs/progress.hpp"
#include "run/training/training_run.hpp"

namespace pragmanet::cli {

void run_train(const Options& options) {
  const Model model = chosen_model(options);
  require_image_for_each_device(model.recipe.batch, options.placement.devices);
  std::optional<MlperfLog> mlperf;
  if (options.mlperf_log) mlperf.emplace();
  TrainingRun run(options, model, choose_execution(options));
  run.take(run.load());
  const DataSet& data = run.data();
  run.prepare();

  const Recipe& recipe = run.model().recipe;
  if (data.train.count < model.recipe.batch)
    notice(fmt::format("a batch is all {}", counted(recipe.batch, "training image")));
  fmt::print("{}: {} parameters, {}, {} training{} and {} test samples\n{}\n", model.name,
             run.model().graph.parameter_count(),
             counted(run.model().head_width(), model.has_classes() ? "class" : "output"), data.train.count,
             data.validation.count > 0 ? fmt::format(", {} validation", data.validation.count) : "",
             data.test.count, run.setting().line());
  if (model.graph.vocabulary() == 0) fmt::print("{}\n", printable(input_line(data)));
  if (model.names_classes()) fmt::print("classes: {}\n", printable(listed(data.class_names)));
  fmt::print("{} at batch {}, {} at rate {} ({}){}, decay {}\n", counted(recipe.epochs, "epoch"),
             recipe.batch, name_of(recipe.rule.method), recipe.peak_rate(), name_of(recipe.schedule),
             keeps_velocity(recipe.rule.method) ? fmt::format(", momentum {}", recipe.rule.momentum) : "",
             recipe.decay);
  std::fflush(stdout);

  Progress progress(recipe.epochs);
  StepTimes times;
  std::vector<Observer*> observers{&times};
  if (cluster::place().is_root()) observers.push_back(&progress);
  if (mlperf) {
    mlperf->begin(run.model(), data.train.count,
                  (data.validation.count > 0 ? data.validation : data.test).count);
    observers.push_back(&*mlperf);
  }
  const std::optional<Evaluation> evaluation = run.run(observers, 1);
  if (evaluation) run.print_summary(*evaluation, times);
}

}  // namespace pragmanet::cli
