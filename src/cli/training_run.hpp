#pragma once

#include <optional>
#include <vector>

#include "cli/choices.hpp"
#include "report/profile.hpp"
#include "report/run_files.hpp"
#include "train/evaluation.hpp"

namespace pragmanet::cli {

/// What the experiment and `train` share. Whatever can be refused is refused before the first step.
class TrainingRun {
 public:
  /// Loads so many images of each split, and fits the model to their classes.
  TrainingRun(const Options& options, const Model& model, Execution execution, Index train_images,
              Index test_images);

  /// Puts the model on its devices, and creates the run's folder.
  void prepare(std::vector<Range> batches);

  /// Trains, saves and tests, and then frees the devices.
  Evaluation run(std::vector<Observer*> observers, Index test_every_by_default);

  const Model& model() const { return model_; }
  const DataSet& data() const { return data_; }
  const Path& folder() const { return folder_; }
  const Setting& setting() const { return setting_.value(); }
  double read_ms() const { return read_ms_; }
  double write_ms() const { return write_ms_; }

 private:
  const Options& options_;
  Execution execution_;
  Model model_;
  StartingPoint start_;
  DataSet data_;
  std::vector<Range> batches_;
  std::optional<Replicas> replicas_;
  std::optional<Setting> setting_;
  std::optional<Profile> profile_;
  Path folder_;
  bool replaces_weights_ = false;
  std::optional<RunFiles> files_;
  double read_ms_ = 0, write_ms_ = 0;
};

}  // namespace pragmanet::cli
