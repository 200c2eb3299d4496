#pragma once

#include <optional>
#include <vector>

#include "cli/choices.hpp"
#include "cli/executions.hpp"
#include "cli/starting_point.hpp"
#include "cli/stopping.hpp"
#include "report/profile.hpp"
#include "report/run_files.hpp"
#include "report/step_times.hpp"
#include "train/evaluation.hpp"

namespace pragmanet::cli {

/// What the commands that train share. Whatever can be refused is refused before the first step. Every
/// rank makes the same calls, and only rank 0 touches the run's folder.
class TrainingRun {
 public:
  /// Loads any checkpoint and so many images of each split, and fits the model to their classes. The
  /// `files` take the place of --data.
  TrainingRun(const Options& options, const Model& model, Execution execution, Index train_images,
              Index test_images, std::optional<NamedFiles> files = {});

  /// Puts the model on its devices, and creates the run's folder.
  void prepare(std::vector<Range> batches);

  /// Trains, saves and tests, and then frees the devices. Nothing if it stopped early, as planned.
  /// Where there are validation samples, the test ones wait for the end unless `both_tests` is set.
  std::optional<Evaluation> run(std::vector<Observer*> observers, Index test_every_by_default,
                                bool both_tests = false);

  /// The run's folder, its test, and the table of its kernels.
  void print_summary(const Evaluation& evaluation, const StepTimes& times) const;

  const Model& model() const { return model_; }
  const DataSet& data() const { return data_; }
  Path folder() const { return folder_ ? folder_->path() : Path(); }
  const Setting& setting() const { return setting_.value(); }
  double read_ms() const { return read_ms_; }
  double write_ms() const { return write_ms_; }

 private:
  void keep_the_checkpoints_batch();
  void require_same_run() const;
  void set_state();
  void save(const Position& position, bool with_weights);
  Index steps_before(const Position& position) const {
    return position.epoch * std::ssize(batches_) + position.batch;
  }

  const Options& options_;
  Stopping stopping_;
  Execution execution_;
  Model model_;
  StartingPoint start_;
  DataSet data_;
  std::vector<Range> batches_;
  std::optional<Replicas> replicas_;
  std::optional<Setting> setting_;
  std::optional<Profile> profile_;
  Position position_;  // Of the checkpoint that was loaded or saved last.
  double read_ms_ = 0, write_ms_ = 0;

  // On rank 0.
  std::optional<RunFolder> folder_;
  std::optional<Checkpoint> resumed_;
  std::optional<RunFiles> files_;
  Facts facts_;
};

}  // namespace pragmanet::cli
