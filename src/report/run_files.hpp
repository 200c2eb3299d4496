// A run's folder, and its metrics.jsonl and timers.csv. docs/formats.md defines both.
#pragma once

#include <optional>
#include <string>

#include "core/files.hpp"
#include "data/data_set.hpp"
#include "report/setting.hpp"
#include "train/evaluation.hpp"

namespace pragmanet {

/// Throws if the folder holds any of a run's files.
void require_no_earlier_run(const Path& folder);

/// Throws if `path` is one of the files that a run writes into the folder.
void require_no_run_file(const Path& folder, const Path& path);

/// Creates the folder asked for or, if none was, a new runs/<time>-<model>.
Path create_run_folder(const std::optional<Path>& wanted, const std::string& model);

class RunFiles final : public Observer {
 public:
  RunFiles(const Path& folder, const Model& model, const DataSet& data, Index batches,
           const Setting& setting);

  void on_step(const StepEvent& event) override;
  void on_epoch(const EpochEvent& event) override;
  void on_test(const Evaluation& evaluation);

 private:
  bool timed_;
  OutputFile metrics_, timers_;
};

}  // namespace pragmanet
