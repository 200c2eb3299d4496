#pragma once

#include "nn/model.hpp"
#include "train/evaluation.hpp"

namespace pragmanet::run {

/// Keeps the weights of the epoch with the best first metric on the validation samples. The file records that
/// figure, and so a resumed run knows it.
class BestEpoch final : public Observer {
 public:
  BestEpoch(Path file, std::function<TrainedModel()> current);

  void on_epoch(const EpochEvent& event) override;

 private:
  Path file_;
  std::function<TrainedModel()> current_;
  std::optional<double> best_;
};

}  // namespace pragmanet::run
