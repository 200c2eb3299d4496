#pragma once

#include <optional>
#include <vector>

#include "report/logs/run_files.hpp"
#include "report/profiling/profile.hpp"
#include "report/profiling/step_times.hpp"
#include "run/model.hpp"
#include "run/placement.hpp"
#include "run/training/starting_point.hpp"
#include "run/training/stopping.hpp"
#include "train/evaluation.hpp"

namespace pragmanet::run {

/// A run of training, for every front. Whatever can be refused is refused before the first step. Every
/// rank makes the same calls, and only rank 0 touches the run's folder.
class TrainingRun {
 public:
  /// Loads any checkpoint. The settings must outlive it.
  TrainingRun(const Settings& settings, const Model& model, Execution execution);

  /// So many samples of each split. The `files` take the place of the settings' data.
  DataSet load(Index train = DataRequest::kAll, Index test = DataRequest::kAll,
               std::optional<NamedFiles> files = {});

  /// Fits the model to the data.
  void take(DataSet data);

  /// Puts the model on its devices, and creates the run's folder. An epoch has so many `batches`, or
  /// else ones of the recipe's size.
  void prepare(std::optional<Index> batches = {});

  /// Trains, saves and tests, and then frees the devices. Nothing if it stopped early, as planned, and
  /// saved. The test is on the first that there are of the test, validation and training samples.
  /// Where there are validation samples, the test ones wait for the end unless `both_tests` is set.
  std::optional<Evaluation> run(std::vector<Observer*> observers, Index test_every_by_default,
                                bool both_tests = false);

  /// Once a run that keeps no files has ended.
  const std::vector<float>& weights() const { return weights_; }

  /// The run's folder, its test, and the table of its kernels.
  void print_summary(const Evaluation& evaluation, const StepTimes& times) const;

  const Model& model() const { return model_; }
  const DataSet& data() const { return data_; }
  Path folder() const { return folder_ ? folder_->path() : Path(); }
  const Setting& setting() const { return setting_.value(); }
  double read_ms() const { return read_ms_; }
  double write_ms() const { return write_ms_; }

 private:
  void follow_the_checkpoints_input(const Model& given);
  void keep_the_checkpoints_batch();
  void require_same_run() const;
  void set_state();
  void require_finite(const std::vector<float>& values) const;
  void start_reports();
  void report_stop() const;
  void save(const Position& position, bool with_weights);
  Index steps_before(const Position& position) const {
    return position.epoch * std::ssize(batches_) + position.batch;
  }

  const Settings& settings_;
  Stopping stopping_;
  Execution execution_;
  Model model_;
  StartingPoint start_;
  bool resumes_without_scale_ = false;
  DataSet data_;
  std::vector<Range> batches_;
  std::optional<Replicas> replicas_;
  std::vector<float> weights_;
  std::optional<Setting> setting_;
  std::optional<Profile> profile_;
  Position position_;  // Of the checkpoint that was loaded or saved last.
  double read_ms_ = 0, write_ms_ = 0;

  // On rank 0.
  std::optional<RunFolder> folder_;
  std::optional<Checkpoint> resumed_;
  std::optional<RunFiles> files_;
  RunIdentity identity_;
};

}  // namespace pragmanet::run
