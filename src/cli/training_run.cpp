#include "cli/training_run.hpp"

#include <cmath>

#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "report/evaluation_report.hpp"
#include "report/roofline.hpp"
#include "train/identity.hpp"
#include "train/training.hpp"

namespace pragmanet::cli {
namespace {

constexpr double kSlowDiskBytesPerMs = 100e3;  // Assumed until a save has been timed.

RunFolder::Earlier earlier_runs_fate(const Options& options) {
  using enum RunFolder::Earlier;
  if (options.resume && options.overwrite) throw UsageError("give --resume or --overwrite, not both");
  if (options.resume && !options.out) throw UsageError("--resume needs the run's folder, as --out");
  return options.resume ? resume : options.overwrite ? overwrite : refuse;
}

}  // namespace

TrainingRun::TrainingRun(const Options& options, const Model& model, Execution execution, Index train_images,
                         Index test_images, std::optional<NamedFiles> files)
    : options_(options),
      stopping_(options.max_seconds),
      execution_(std::move(execution)),
      model_(model),
      start_(options) {
  const RunFolder::Earlier earlier = earlier_runs_fate(options);
  if (cluster::place().is_root()) resumed_ = folder_.emplace(options.out, earlier).checkpoint();
  DataRequest request = start_.request(options, model);
  request.files = std::move(files);
  request.train = train_images;
  request.test = test_images;
  request.validation = model.recipe.validation;
  const Stopwatch watch;
  data_ = load_data(request);
  read_ms_ = watch.elapsed();
  require_classes_to_tell_apart(model, data_);
  model_ = fit_to_data(model, data_);
  keep_the_checkpoints_batch();
}

/// A batch that follows the job's size can't change in mid-run: the steps and the rate would with it.
void TrainingRun::keep_the_checkpoints_batch() {
  Recipe& recipe = model_.recipe;
  const Index batch = cluster::each_ranks(resumed_ ? resumed_->batch : 0).front();
  if (recipe.batch_per_device == 0 || batch == 0 || batch == std::min(recipe.batch, data_.train.count))
    return;
  notice(fmt::format("the batch stays at the checkpoint's {}, and doesn't become {}", batch, recipe.batch));
  recipe.batch = batch;
}

void TrainingRun::require_same_run() const {
  const Checkpoint& checkpoint = resumed_.value();
  std::optional<std::string> found = difference(model_, checkpoint.trained.model);
  if (const auto& classes = checkpoint.trained.class_names; classes != data_.class_names)
    found = fmt::format("the classes are {}, not {}", listed(data_.class_names), listed(classes));
  if (!found) found = difference(facts_, checkpoint.facts);
  if (!found && checkpoint.position.batch > std::ssize(batches_)) found = "an epoch has fewer steps";
  if (found) throw Error("this is not the run in {}: {}", folder().string(), *found);
}

void TrainingRun::set_state() {
  position_ = cluster::each_ranks(resumed_ ? resumed_->position : Position{}).front();
  const Index steps = steps_before(position_);
  if (steps == 0) {
    replicas_.value().set_weights(start_.weights(model_));
    return start_.report_differences(model_, data_.class_names);
  }
  notice(fmt::format("resuming after {}", counted(steps, "step")));
  replicas_.value().set_weights(resumed_ ? resumed_->trained.weights : std::vector<float>{});
  replicas_.value().freeze(model_.recipe.frozen_in((steps - 1) / std::ssize(batches_), model_.graph));
  replicas_.value().set_optimizer_state(resumed_ ? std::move(resumed_->optimizer) : OptimizerState{});
}

void TrainingRun::prepare(std::vector<Range> batches) {
  batches_ = std::move(batches);
  model_.recipe.batch = batches_.front().size();
  require_image_for_each_device(model_.recipe.batch, options_.devices);
  facts_ = facts_of(model_, data_, std::ssize(batches_));
  if (folder_ || !data_.train.is_streamed()) facts_.merge(contents_of(data_.train));
  require_same_on_all_ranks(facts_);
  if (resumed_) require_same_run();
  connect_ranks(execution_, options_);
  replicas_.emplace(
      model_, execution_,
      Workload{model_.recipe.batch,
               std::min(std::max(data_.test.count, data_.validation.count), model_.recipe.batch),
               data_.train.resident_bytes() +
                   std::max(data_.test.resident_bytes(), data_.validation.resident_bytes())});
  set_state();
  setting_.emplace(execution_, *replicas_, data_.name);
  if (folder_) folder_->create(model_.name);
  if (folder_ && options_.trace) folder_->require_not_own(*options_.trace);
  const Index steps = model_.recipe.epochs * std::ssize(batches_);
  const bool traced_earlier = steps_before(position_) >= options_.profile_steps.value_or(Range{0, steps}).end;
  profile_.emplace(std::vector{execution_}, steps, options_.profile_steps,
                   traced_earlier ? std::nullopt : options_.trace);
  if (folder_) {
    folder_->occupy();
    files_.emplace(folder(), resumed_ ? resumed_->log_bytes : LogBytes{});
    files_->on_start(model_, data_, std::ssize(batches_), steps_before(position_), setting());
  }
  resumed_.reset();
  cluster::wait_for_all();
}

void TrainingRun::save(const Position& position, bool with_weights) {
  Stopwatch watch;
  const Checkpoint checkpoint{{model_, data_.class_names, replicas_.value().weights()},
                              replicas_.value().front().optimizer_state(),
                              position,
                              model_.recipe.batch,
                              facts_,
                              files_.value().sync()};
  for (const auto* values :
       {&checkpoint.trained.weights, &checkpoint.optimizer.velocity, &checkpoint.optimizer.squares}) {
    if (std::ranges::all_of(*values, [](float value) { return std::isfinite(value); })) continue;
    const Index step = steps_before(position) - 1;
    throw Error(
        "the weights are not finite after step {} (epoch {}, both counted from 0); lower the rate with --lr",
        step, step / std::ssize(batches_));
  }
  save_checkpoint(folder() / kCheckpointFileName, checkpoint);
  const double checkpoint_ms = watch.lap();
  if (with_weights) {
    save_trained_model(folder() / kWeightsFileName, checkpoint.trained);
    write_ms_ = watch.elapsed();
  }
  stopping_.note_saving(checkpoint_ms + write_ms_);
}

std::optional<Evaluation> TrainingRun::run(std::vector<Observer*> observers, Index test_every_by_default,
                                           bool both_tests) {
  observers.insert(observers.begin(), &profile_.value());
  if (files_) observers.push_back(&*files_);
  const bool validates = data_.validation.count > 0;
  const Index every = options_.test_every.value_or(model_.recipe.target ? 1 : test_every_by_default);
  const Testing testing{validates ? data_.validation : data_.test, validates ? "validation" : "test", every,
                        validates && both_tests ? &data_.test : nullptr};
  const Course course{
      position_, options_.checkpoint_every, [&] { return stopping_.is_due(); },
      [&](const Position& position, bool at_rest) {
        position_ = position;
        if (files_) save(position, at_rest);
        cluster::wait_for_all();  // Or the other ranks would count it as a wait in their next step.
      }};
  const Method method = model_.recipe.rule.method;
  const int copies = 2 + keeps_velocity(method) + keeps_squares(method);
  stopping_.note_saving(copies * bytes_of<float>(model_.graph.flat_size()) / kSlowDiskBytesPerMs);
  stopping_.start_training();
  std::optional<Evaluation> evaluation =
      train(replicas_.value(), data_.train, batches_, testing, course, observers);
  if (!evaluation) {
    const std::string news = fmt::format(
        "stopped by {} after {}, and saved; the same command goes on with --resume{}{}", stopping_.reason(),
        counted(steps_before(position_), "step"), options_.overwrite ? " in place of --overwrite" : "",
        options_.out ? "" : " --out " + cluster::gather_on_all(folder().string()).front());
    if (!stopping_.was_planned()) throw Error("{}", news);
    notice(news);
    return std::nullopt;
  }
  if (const auto& target = model_.recipe.target; target && !evaluation->reaches(*target)) {
    notice(fmt::format("the target, {} {}, was not reached", target->metric, target->value));
  }
  if (validates) evaluation = evaluate(replicas_.value(), data_.test);
  replicas_.reset();
  if (files_) files_->on_test(*evaluation);
  if (folder_) folder_->discard_replaced();
  return evaluation;
}

void TrainingRun::print_summary(const Evaluation& evaluation, const StepTimes& times) const {
  fmt::print("saved in {}\n", printable(folder().string()));
  print_test(evaluation);
  if (times.is_empty()) return;
  fmt::print("\n");
  Roofline(setting().execution, times).print(times);
}

}  // namespace pragmanet::cli
