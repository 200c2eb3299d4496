// The log of the five-number command. People parse it, so its lines, order and spacing are fixed:
// see docs/formats.md.
#pragma once

#include "data/data_set.hpp"
#include "nn/model.hpp"
#include "train/events.hpp"

namespace pragmanet {

class ExperimentLog final : public Observer {
 public:
  explicit ExperimentLog(const Model& model) : model_(model) {}

  void begin(const DataSet& data, double read_ms, Index batches, Index devices) const;
  void on_step(const StepEvent& event) override;
  void on_epoch(const EpochEvent& event) override;
  static void end(double write_ms, double accuracy, const std::string& setting);

 private:
  void print_device(const StepEvent& event, Index device) const;

  const Model& model_;
};

}  // namespace pragmanet
