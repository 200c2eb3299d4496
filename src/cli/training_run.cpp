#include "cli/training_run.hpp"

#include "core/error.hpp"
#include "core/text.hpp"
#include "train/model_saver.hpp"
#include "train/training.hpp"

namespace pragmanet::cli {

constexpr const char* kReplacedWeights = "replaced.safetensors";

TrainingRun::TrainingRun(const Options& options, const Model& model, Execution execution, Index train_images,
                         Index test_images)
    : options_(options), execution_(std::move(execution)), model_(model), start_(options) {
  if (options.out && !options.overwrite) require_no_earlier_run(*options.out);
  DataRequest request = start_.request(options, model);
  request.train = train_images;
  request.test = test_images;
  request.validation = model.recipe.validation;
  const Stopwatch watch;
  data_ = load_data(request);
  read_ms_ = watch.elapsed();
  if (model.classifies() && data_.class_names.size() < 2) {
    throw Error("{} has only the class '{}', so there is nothing to learn; is --data the right folder?",
                data_.train.source.string(), data_.class_names.front());
  }
  model_ = fit_to_data(model, data_);
}

void TrainingRun::prepare(std::vector<Range> batches) {
  batches_ = std::move(batches);
  model_.recipe.batch = batches_.front().size();
  require_image_for_each_device(model_.recipe.batch, options_.devices);
  replicas_.emplace(
      model_, execution_,
      Workload{model_.recipe.batch,
               std::min(std::max(data_.test.count, data_.validation.count), model_.recipe.batch),
               data_.train.resident_bytes() +
                   std::max(data_.test.resident_bytes(), data_.validation.resident_bytes())});
  replicas_->set_weights(start_.weights(model_));
  start_.report_differences(model_, data_.class_names);
  setting_.emplace(execution_, *replicas_, data_.name);
  folder_ = create_run_folder(options_.out, model_.name);
  if (options_.trace) require_no_run_file(folder_, *options_.trace);
  profile_.emplace(std::vector{execution_}, model_.recipe.epochs * std::ssize(batches_),
                   options_.profile_steps, options_.trace);
  // Old weights must neither pass for this run's, nor be lost if it fails.
  if (std::filesystem::exists(folder_ / kWeightsFileName)) {
    std::filesystem::rename(folder_ / kWeightsFileName, folder_ / kReplacedWeights);
    replaces_weights_ = true;
  }
  files_.emplace(folder_, model_, data_, std::ssize(batches_), setting());
}

Evaluation TrainingRun::run(std::vector<Observer*> observers, Index test_every_by_default) {
  ModelSaver saver(replicas_.value(), model_, data_.class_names, folder_ / kWeightsFileName);
  observers.insert(observers.begin(), &profile_.value());
  observers.insert(observers.end(), {&files_.value(), &saver});
  const bool validates = data_.validation.count > 0;
  const Index every = options_.test_every.value_or(model_.recipe.target ? 1 : test_every_by_default);
  const Testing testing{validates ? data_.validation : data_.test, validates ? "validation" : "test", every};
  Evaluation evaluation = train(replicas_.value(), data_.train, batches_, testing, observers);
  if (const auto& target = model_.recipe.target; target && !evaluation.reaches(*target)) {
    notice(fmt::format("the target, {} {}, was not reached", target->metric, target->value));
  }
  if (validates) evaluation = evaluate(replicas_.value(), data_.test);
  write_ms_ = saver.ms();
  replicas_.reset();
  files_.value().on_test(evaluation);
  if (replaces_weights_) std::filesystem::remove(folder_ / kReplacedWeights);
  return evaluation;
}

}  // namespace pragmanet::cli
