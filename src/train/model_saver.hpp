#pragma once

#include "core/files.hpp"
#include "train/replicas.hpp"

namespace pragmanet {

/// Saves the weights after each epoch, so that a run that fails or is killed leaves its last good ones.
class ModelSaver final : public Observer {
 public:
  ModelSaver(const Replicas& replicas, const Model& model, const std::vector<std::string>& class_names,
             Path path)
      : replicas_(replicas), trained_{model, class_names, {}}, path_(std::move(path)) {}

  void on_epoch(const EpochEvent& event) override;

  /// How long the latest save took.
  double ms() const { return ms_; }

 private:
  const Replicas& replicas_;
  TrainedModel trained_;
  Path path_;
  double ms_ = 0;
};

}  // namespace pragmanet
