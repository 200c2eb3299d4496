#include <fmt/format.h>

#include "cli/options.hpp"
#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "io/lbann/import.hpp"
#include "report/logs/objective_log.hpp"
#include "report/logs/progress.hpp"
#include "run/training/training_run.hpp"

namespace pragmanet::cli {
namespace {

void print_heading(const TrainingRun& run) {
  const Model& model = run.model();
  const DataSet& data = run.data();
  const Recipe& recipe = model.recipe;
  fmt::print("{}: {} parameters, {} training, {} validation and {} test samples of {}\n{}\n", model.name,
             model.graph.parameter_count(), data.train.count, data.validation.count, data.test.count,
             counted(data.train.shape.size(), "number"), run.setting().line());
  fmt::print("{} at batch {}, {} at rate {}, decay {}\n", counted(recipe.epochs, "epoch"), recipe.batch,
             name_of(recipe.rule.method), recipe.peak_rate(), recipe.decay);
  std::fflush(stdout);
}

}  // namespace

void run_lbann(const Options& options) {
  if (options.data.root)
    throw UsageError("--reader names the data; in place of --data, move it with --data_filedir");
  const lbann::Run imported =
      lbann::import_run({options.lbann_paths, options.recipe.epochs,
                         options.recipe.batch ? options.recipe.batch : options.recipe.batch_per_device});
  Model model = with_settings(imported.model, options);
  model.recipe.shuffle &= imported.model.recipe.shuffle;
  require_image_for_each_device(model.recipe.batch, options.placement.devices);
  TrainingRun run(options, model, choose_execution(options));
  run.take(run.load(DataRequest::kAll, DataRequest::kAll, imported.files));
  run.prepare();
  print_heading(run);

  StepTimes times;
  Progress progress(model.recipe.epochs, false);
  ObjectiveLog log(imported.metrics);
  std::vector<Observer*> observers{&times};
  if (cluster::place().is_root()) observers.insert(observers.end(), {&progress, &log});
  const std::optional<Evaluation> evaluation = run.run(observers, 1, true);
  if (evaluation) run.print_summary(*evaluation, times);
}

}  // namespace pragmanet::cli
