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

}  // namespace

void run_experiment(const Options& options) {
  require_possible_split(options.train_images, options);
  Model model = load_model("pmam23");
  model.recipe = {};
  TrainingRun run(options, with_settings(model, options), choose_execution(options, false));
  run.take(run.load(options.train_images, options.test_images));
  require_possible_split(run.data().train.count, options);  // Bad images may have been skipped.
  run.prepare(options.batches);
  if (run.data().train.scale != 255) notice(input_line(run.data()));  // The log has no place for it.
  if (!options.placement.timers)
    notice("with --timers off only total_batch and total_epoch are measured; layers print 0");

  ExperimentLog log(run.model());
  log.begin(run.data(), run.read_ms(), options.batches, options.placement.devices * cluster::place().size);
  if (const std::optional<Evaluation> evaluation = run.run({&log}, 0))
    ExperimentLog::end(run.write_ms(), evaluation->metric("accuracy"), run.setting().line());
}

}  // namespace pragmanet::cli
