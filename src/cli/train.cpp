#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/training_run.hpp"
#include "core/text.hpp"
#include "report/evaluation_report.hpp"
#include "report/progress.hpp"
#include "report/roofline.hpp"
#include "train/training.hpp"

namespace pragmanet::cli {

void run_train(const Options& options) {
  const Model model = chosen_model(options);
  require_image_for_each_device(model.recipe.batch, options.devices);
  TrainingRun run(options, model, choose_execution(options), DataRequest::kAll, DataRequest::kAll);
  const DataSet& data = run.data();
  run.prepare(batches_of_size(data.train.count, model.recipe.batch));

  const Recipe& recipe = run.model().recipe;
  if (recipe.batch < model.recipe.batch)
    notice(fmt::format("a batch is all {}", counted(recipe.batch, "training image")));
  fmt::print("{}: {} parameters, {}, {} training{} and {} test samples\n{}\n", model.name,
             run.model().graph.parameter_count(),
             counted(run.model().outputs(), model.classifies() ? "class" : "output"), data.train.count,
             data.validation.count > 0 ? fmt::format(", {} validation", data.validation.count) : "",
             data.test.count, run.setting().line());
  if (model.classifies()) fmt::print("classes: {}\n", printable(listed(data.class_names)));
  fmt::print("{} at batch {}, {} at rate {} ({}){}, decay {}\n", counted(recipe.epochs, "epoch"),
             recipe.batch, name_of(recipe.rule.method), recipe.rate, name_of(recipe.schedule),
             keeps_velocity(recipe.rule.method) ? fmt::format(", momentum {}", recipe.rule.momentum) : "",
             recipe.decay);
  std::fflush(stdout);

  Progress progress(recipe.epochs);
  StepTimes times;
  const Evaluation evaluation = run.run({&progress, &times}, 1);
  fmt::print("saved in {}\n", printable(run.folder().string()));
  print_test(evaluation);
  fmt::print("\n");
  Roofline(run.setting().execution, times).print(times);
}

}  // namespace pragmanet::cli
