// A run's metrics.jsonl and timers.csv. docs/formats.md defines both.
#pragma once

#include "core/files.hpp"
#include "data/data_set.hpp"
#include "report/logs/run_folder.hpp"
#include "report/setting.hpp"
#include "train/evaluation.hpp"

namespace pragmanet {

class RunFiles final : public Observer {
 public:
  /// Whatever they hold beyond `kept`, which is from a checkpoint, goes: those steps will be taken again.
  RunFiles(const Path& folder, const LogBytes& kept);

  /// Puts them on the disk, for a checkpoint.
  LogBytes sync();

  void on_start(const Model& model, const DataSet& data, Index batches, Index step, const Setting& setting);
  void on_step(const StepEvent& event) override;
  void on_epoch(const EpochEvent& event) override;
  void on_test(const Evaluation& evaluation);

 private:
  bool timed_ = false;
  OutputFile metrics_, timers_;
};

}  // namespace pragmanet
