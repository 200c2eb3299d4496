#include "cli/options.hpp"
#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "io/model_file.hpp"
#include "report/logs/experiment_log.hpp"
#include "run/training/training_run.hpp"

namespace pragmanet::cli {
namespace {

void require_possible_split(Index images, const Options& options) {
  if (options.batches > images) {
    throw UsageError("{} cannot fill {} batches; BATCHES is the number of steps in an epoch",
                     counted(images, "training image"), options.batches);
  }
  require_image_for_each_device(images / options.batches, options.placement.devices);
}

/// The log has no place for these.
void explain_result(const TrainingRun& run, double accuracy, const Options& options) {
  const double chance = 1.0 / run.model().outputs();
  if (!options.recipe.rate && accuracy < (1 + chance) / 2) {
    notice(fmt::format(
        "the accuracy is {:.0f}%, where guessing gives {:.0f}%. The paper's rate needs hundreds of steps; "
        "--lr 0.01 learns sooner",
        100 * accuracy, 100 * chance));
  }
  double bytes = 0;
  for (const auto& file : std::filesystem::directory_iterator(run.folder()))
    bytes += file.is_regular_file() ? file.file_size() : 0;
  notice(fmt::format("the weights, a checkpoint and the times are in {} ({})", run.folder().string(),
                     byte_size(bytes)));
}

}  // namespace

void run_experiment(const Options& options) {
  require_possible_split(options.train_images, options);
  Model model = load_model(options.model.name.value_or("pmam23"), options.model.parameters);
  if (!model.classifies())
    throw UsageError("the experiment's log is of a model that ends in softmax; 'train' and 'bench' take {}",
                     model.name);
  model.recipe = {
      .conv = model.recipe.conv, .dense = model.recipe.dense, .layer_starts = model.recipe.layer_starts};
  TrainingRun run(options, with_settings(model, options), choose_execution(options, false));
  run.take(run.load(options.train_images, options.test_images));
  require_possible_split(run.data().train.count, options);  // Bad images may have been skipped.
  run.prepare(options.batches);
  if (run.data().train.scale != 255) notice(input_line(run.data()));  // The log has no place for it.
  if (!options.placement.timers)
    notice("with --timers off only total_batch and total_epoch are measured; layers print 0");

  ExperimentLog log(run.model());
  log.begin(run.data(), run.read_ms(), options.batches, options.placement.devices * cluster::place().size);
  const std::optional<Evaluation> evaluation = run.run({&log}, 0);
  if (!evaluation) return;
  ExperimentLog::end(run.write_ms(), evaluation->metric("accuracy"), run.setting().line());
  if (cluster::place().is_root()) explain_result(run, evaluation->metric("accuracy"), options);
}

}  // namespace pragmanet::cli
