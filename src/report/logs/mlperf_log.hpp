#pragma once

#include "nn/model.hpp"
#include "train/events.hpp"

namespace pragmanet {

/// Lines in the form of MLPerf's log, on standard output. The form doesn't make a run an MLPerf result.
class MlperfLog final : public Observer {
 public:
  /// Starts the log, before any data is read.
  MlperfLog();

  void begin(const Model& model, Index train_samples, Index test_samples);
  void before_epoch(Index epoch) override;
  void on_epoch(const EpochEvent& event) override;

 private:
  std::string metric_;
};

}  // namespace pragmanet
