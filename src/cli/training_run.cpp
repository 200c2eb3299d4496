#include "cli/training_run.hpp"

#include "core/error.hpp"
#include "io/model_file.hpp"
#include "train/model_saver.hpp"
#include "train/training.hpp"

namespace pragmanet::cli {

constexpr const char* kReplacedWeights = "replaced.safetensors";

TrainingRun::TrainingRun(const Options& options, const Model& model, Execution execution, Index train_images,
                         Index test_images)
    : options_(options), execution_(std::move(execution)), model_(model), start_(options) {
  if (options.out && !options.overwrite) require_no_earlier_run(*options.out);
  DataRequest request = data_request(options, model);
  request.train = train_images;
  request.test = test_images;
  request.outputs = start_.outputs(model);
  const Stopwatch watch;
  data_ = load_data(request);
  read_ms_ = watch.elapsed();
  if (data_.class_names.size() < 2) {
    throw Error("{} has only the class '{}', so there is nothing to learn; is --data the right folder?",
                data_.train.source.string(), data_.class_names.front());
  }
  model_ = fit_to_classes(model, std::ssize(data_.class_names));
}

void TrainingRun::prepare(std::vector<Range> batches) {
  batches_ = std::move(batches);
  model_.recipe.batch = batches_.front().size();
  require_image_for_each_device(model_.recipe.batch, options_.devices);
  replicas_.emplace(model_, execution_,
                    Workload{model_.recipe.batch, std::min(data_.test.size(), model_.recipe.batch),
                             data_.train.bytes() + data_.test.bytes()});
  replicas_->set_weights(start_.weights(model_));
  start_.report_differences(model_, data_.class_names);
  replicas_->set_training_images(data_.train);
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
  Evaluation evaluation = train(replicas_.value(), model_.recipe, batches_,
                                {data_.test, options_.test_every.value_or(test_every_by_default)}, observers);
  write_ms_ = saver.ms();
  replicas_.reset();
  files_.value().on_test(evaluation);
  if (replaces_weights_) std::filesystem::remove(folder_ / kReplacedWeights);
  return evaluation;
}

}  // namespace pragmanet::cli
