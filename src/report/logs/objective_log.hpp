#pragma once

#include <vector>

#include "io/lbann/import.hpp"
#include "train/events.hpp"

namespace pragmanet {

/// For a run from LBANN's files: after each epoch, a line each for training, validation and test, with the
/// objective, the model's own metrics and the time.
class ObjectiveLog final : public Observer {
 public:
  explicit ObjectiveLog(std::vector<lbann::Metric> metrics) : metrics_(std::move(metrics)) {}

  void on_epoch(const EpochEvent& event) override;

 private:
  std::string metrics_of(const Evaluation& evaluation) const;

  std::vector<lbann::Metric> metrics_;
};

}  // namespace pragmanet
