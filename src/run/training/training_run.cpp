#include "run/training/training_run.hpp"

#include <cmath>

#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "report/logs/evaluation_report.hpp"
#include "report/profiling/roofline.hpp"
#include "run/training/best_epoch.hpp"
#include "train/identity.hpp"
#include "train/training.hpp"

namespace pragmanet::run {
namespace {

constexpr double kSlowDiskBytesPerMs = 100e3;  // Assumed until a save has been timed.
constexpr double kCeilingsMs = 10'000;         // What measuring them may take on a slow machine.

RunFolder::Earlier treatment_of_earlier_run(const Settings& settings) {
  using enum RunFolder::Earlier;
  if (settings.output.resume && settings.output.overwrite)
    throw UsageError("give --resume or --overwrite, not both");
  if (settings.output.resume && !settings.output.out)
    throw UsageError("--resume needs the run's folder, as --out");
  return settings.output.resume ? resume : settings.output.overwrite ? overwrite : refuse;
}

}  // namespace

TrainingRun::TrainingRun(const Settings& settings, const Model& model, Execution execution)
    : settings_(settings),
      stopping_(settings.output.max_seconds),
      execution_(std::move(execution)),
      model_(model),
      start_(settings) {
  const RunFolder::Earlier earlier = treatment_of_earlier_run(settings);
  if (settings.output.keeps_files && cluster::place().is_root())
    resumed_ = folder_.emplace(settings.output.out, earlier).checkpoint();
  model_ = start_.with_their_input(model, settings);
  follow_the_checkpoints_input(model);
  require_sound(model_.recipe, model_);
}

DataSet TrainingRun::load(Index train, Index test, std::optional<NamedFiles> files) {
  DataRequest request = start_.request(settings_, model_);
  request.files = std::move(files);
  request.train = train;
  request.test = test;
  request.validation = model_.recipe.validation;
  const Stopwatch watch;
  DataSet data = load_data(request);
  read_ms_ = watch.elapsed();
  return data;
}

void TrainingRun::take(DataSet data) {
  data_ = std::move(data);
  require_classes_to_tell_apart(model_, data_);
  if (!resumes_without_scale_) {
    require_known_input(model_, data_.train);
    adopt_class_order(data_, start_.class_names(model_));
  }
  model_ = fit_to_data(model_, data_);
  keep_the_checkpoints_batch();
}

/// A run whose checkpoint has no record of its scale goes on reading its data as it began to.
void TrainingRun::follow_the_checkpoints_input(const Model& given) {
  const bool unrecorded =
      resumed_ && resumed_->trained.model.preprocessing.scale.kind == Scale::Kind::by_type;
  resumes_without_scale_ = cluster::each_ranks(int{unrecorded}).front() != 0;
  if (!resumes_without_scale_) return require_trainable(model_);
  model_ = given;
  model_.preprocessing.scale = {Scale::Kind::by_type};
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
  if (!found) found = difference(identity_, checkpoint.identity);
  if (!found && checkpoint.position.batch > std::ssize(batches_)) found = "an epoch has fewer steps";
  if (found) throw Error("this is not the run in {}: {}", folder().string(), *found);
}

void TrainingRun::set_state() {
  position_ = cluster::each_ranks(resumed_ ? resumed_->position : Position{}).front();
  const Index steps = steps_before(position_);
  if (steps == 0) {
    replicas_.value().set_weights(start_.weights(model_, data_.train));
    return start_.report_differences(model_, data_.class_names);
  }
  notice(fmt::format("resuming after {}", counted(steps, "step")));
  replicas_.value().set_weights(resumed_ ? resumed_->trained.weights : std::vector<float>{});
  replicas_.value().freeze(model_.recipe.frozen_in((steps - 1) / std::ssize(batches_), model_.graph));
  replicas_.value().set_optimizer_state(resumed_ ? std::move(resumed_->optimizer) : OptimizerState{});
}

void TrainingRun::prepare(std::optional<Index> batches) {
  const Index count = data_.train.count;
  batches_ = batches ? equal_batches(count, *batches) : batches_for(model_, count);
  model_.recipe.batch = batches ? batches_.front().size() : std::min(model_.recipe.batch, count);
  require_image_for_each_device(model_.recipe.batch, settings_.placement.devices);
  identity_ = identity_of(model_, data_, std::ssize(batches_));
  if (settings_.output.keeps_files) identity_.merge(contents_of(data_.train));
  require_same_on_all_ranks(identity_);
  if (resumed_) require_same_run();
  if (resumed_ && execution_.options.tuning) execution_.options.tuning->used = resumed_->tiles;
  connect_ranks(execution_, settings_);
  const Index scored = std::max(data_.test.count, data_.validation.count);
  replicas_.emplace(
      model_, execution_,
      Workload{model_.recipe.batch, std::min(scored > 0 ? scored : count, model_.recipe.batch),
               data_.train.resident_bytes() +
                   (scored > 0 ? std::max(data_.test.resident_bytes(), data_.validation.resident_bytes())
                               : data_.train.resident_bytes())});
  set_state();
  if (settings_.output.keeps_files) start_reports();
}

void TrainingRun::start_reports() {
  setting_.emplace(execution_, replicas_.value(), data_.name);
  if (folder_) folder_->create(model_.name);
  if (folder_ && settings_.output.trace) folder_->require_not_own(*settings_.output.trace);
  const Index steps = model_.recipe.epochs * std::ssize(batches_);
  const bool traced_earlier =
      steps_before(position_) >= settings_.output.profile_steps.value_or(Range{0, steps}).end;
  profile_.emplace(std::vector{execution_}, steps, settings_.output.profile_steps,
                   traced_earlier ? std::nullopt : settings_.output.trace);
  if (folder_) {
    folder_->occupy();
    files_.emplace(folder(), resumed_ ? resumed_->log_bytes : LogBytes{});
    files_->on_start(model_, data_, std::ssize(batches_), steps_before(position_), setting());
  }
  resumed_.reset();
  cluster::wait_for_all();
}

void TrainingRun::require_finite(const std::vector<float>& values) const {
  if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return;
  const Index step = steps_before(position_) - 1;
  throw Error(
      "the weights are not finite after step {} (epoch {}, both counted from 0); lower the rate with --lr",
      step, step / std::ssize(batches_));
}

void TrainingRun::save(const Position& position, bool with_weights) {
  Stopwatch watch;
  const Checkpoint checkpoint{{model_, data_.class_names, replicas_.value().weights()},
                              replicas_.value().front().optimizer_state(),
                              position,
                              model_.recipe.batch,
                              identity_,
                              files_.value().sync(),
                              execution_.tiles()};
  for (const auto* values :
       {&checkpoint.trained.weights, &checkpoint.optimizer.velocity, &checkpoint.optimizer.squares})
    require_finite(*values);
  save_checkpoint(folder() / kCheckpointFileName, checkpoint);
  const double checkpoint_ms = watch.lap();
  if (with_weights) {
    save_trained_model(folder() / kWeightsFileName,
                       {model_, data_.class_names, replicas_.value().weights_to_keep()});
    write_ms_ = watch.elapsed();
  }
  stopping_.note_saving(checkpoint_ms + write_ms_);
}

void TrainingRun::report_stop() const {
  const OutputSettings& output = settings_.output;
  const std::string news = fmt::format(
      "stopped by {} after {}, and saved; the same command goes on with --resume{}{}", stopping_.reason(),
      counted(steps_before(position_), "step"), output.overwrite ? " in place of --overwrite" : "",
      output.out ? "" : " --out " + cluster::gather_on_all(folder().string()).front());
  if (!stopping_.was_planned()) throw Error("{}", news);
  notice(news);
}

std::optional<Evaluation> TrainingRun::run(std::vector<Observer*> observers, Index test_every_by_default,
                                           bool both_tests) {
  const OutputSettings& output = settings_.output;
  if (profile_) observers.insert(observers.begin(), &*profile_);
  if (files_) observers.push_back(&*files_);
  const bool validates = data_.validation.count > 0;
  std::optional<BestEpoch> best;
  if (files_ && validates) {
    observers.push_back(&best.emplace(folder() / kBestFileName, [&] {
      return TrainedModel{model_, data_.class_names, replicas_.value().weights_to_keep()};
    }));
  }
  const Samples &tested = data_.test.count > 0                ? data_.test
                          : validates || !output.ends_in_test ? data_.validation
                                                              : data_.train,
                &watched = validates ? data_.validation : tested;
  const Testing testing{watched, validates ? "validation" : "test",
                        output.test_every.value_or(model_.recipe.target ? 1 : test_every_by_default),
                        validates && both_tests ? &tested : nullptr};
  const Checkpointing checkpointing{
      position_, output.checkpoint_every,
      [&] { return std::ranges::any_of(observers, &Observer::asks_to_stop) || stopping_.is_due(); },
      [&](const Position& position, bool at_rest) {
        position_ = position;
        if (files_) save(position, at_rest);
        cluster::wait_for_all();  // Or the other ranks would count it as a wait in their next step.
      }};
  const Method method = model_.recipe.rule.method;
  const int copies = 2 + keeps_velocity(method) + keeps_squares(method) + (model_.recipe.average > 0);
  stopping_.note_saving(copies * bytes_of<float>(model_.graph.flat_size()) / kSlowDiskBytesPerMs);
  if (output.keeps_files) stopping_.start_training();
  std::optional<Evaluation> evaluation =
      train(replicas_.value(), data_.train, batches_, testing, checkpointing, observers);
  if (!evaluation && output.keeps_files) {
    report_stop();
    return std::nullopt;
  }
  if (const auto& target = model_.recipe.target;
      target && evaluation && watched.count > 0 && !evaluation->reaches(*target))
    notice(fmt::format("the target, {} {}, was not reached", target->metric, target->value));
  if (output.ends_in_test && (!evaluation || &tested != &watched))
    evaluation = evaluate(replicas_.value(), tested);
  if (!output.keeps_files) require_finite(weights_ = replicas_.value().weights_to_keep());
  replicas_.reset();
  if (files_) files_->on_test(*evaluation);
  if (folder_) folder_->discard_replaced();
  if (output.keeps_files) Stopping::end_training();
  return evaluation;
}

void TrainingRun::print_summary(const Evaluation& evaluation, const StepTimes& times) const {
  fmt::print("saved in {}\n", printable(folder().string()));
  print_test(evaluation);
  if (times.is_empty()) return;
  fmt::print("\n");
  std::fflush(stdout);
  Roofline::stored(setting().execution, stopping_.leaves(kCeilingsMs)).print(times);
}

}  // namespace pragmanet::run
