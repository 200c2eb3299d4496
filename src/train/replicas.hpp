#pragma once

#include <memory>
#include <vector>

#include "train/events.hpp"
#include "train/replica.hpp"
#include "train/workers.hpp"

namespace pragmanet {

/// Refuses a model whose weights and one sample's tensors don't fit. It comes before the first weights are
/// made, and before planning, which builds tables as large as a sample.
void require_room_for(const Model& model, const Execution& execution, bool training);

/// A model on all its devices, which cooperate on each batch and hold identical weights.
class Replicas {
 public:
  /// Halves the slices until a device has room, and refuses, with the size, a job that can't fit at all.
  /// Weights come afterwards.
  Replicas(const Model& model, const Execution& execution, const Workload& workload);

  void set_weights(const std::vector<float>& weights);
  std::vector<float> weights() const { return front().weights(); }

  /// They are taken in file order until `set_order`, and must outlive their use.
  void set_training_images(const Images& images);
  void set_order(const std::vector<std::int32_t>& order);

  /// One step of SGD on these positions of the order. The result lasts until the next.
  const StepResult& step(Range batch, Index step, double rate);

  Scores score(const Images& images);

  const Replica& front() const { return *replicas_.front(); }

 private:
  void place(const Execution& execution, const Workload& slices);

  const Model& model_;
  std::vector<std::unique_ptr<Replica>> replicas_;
  Workers workers_;
  Track whole_;
  StepResult result_;
};

}  // namespace pragmanet
