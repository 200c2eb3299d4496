#pragma once

#include "data/images/image_files.hpp"
#include "run/model.hpp"
#include "train/evaluation.hpp"

namespace pragmanet::run {

/// A trained model on its devices. It stays there between calls, or each would plan kernels and copy weights
/// again.
class Predictor {
 public:
  /// `batch` limits how many samples are taken at once.
  Predictor(TrainedModel trained, Execution execution, std::optional<Index> batch = {})
      : trained_(std::move(trained)), execution_(std::move(execution)), batch_(batch) {}
  Predictor(const Predictor&) = delete;

  const TrainedModel& trained() const { return trained_; }

  /// Of the latest call.
  const Replicas& replicas() const { return replicas_.value(); }

  /// For samples that have their answers, and their scale.
  Evaluation evaluate(const Samples& samples, bool keep_outputs = false);

  /// For samples as their format has them.
  Evaluation predict(Samples samples);

  /// Bad pictures are dropped from `files`, if the settings ask for that.
  Evaluation predict(std::vector<LabelledFile>& files, const Settings& settings);

 private:
  TrainedModel trained_;
  Execution execution_;
  std::optional<Index> batch_;
  std::optional<Replicas> replicas_;
  Index planned_for_ = 0;
};

}  // namespace pragmanet::run
