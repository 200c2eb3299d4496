#pragma once

#include "train/replicas/replicas.hpp"

namespace pragmanet::run {

/// Training in a loop of the caller's. The weights and the optimizer stay on the devices between its steps.
class Stepper {
 public:
  /// For batches as large as the `first`. It starts from any weights that the model carries. The optimizer of
  /// an `earlier` one goes on, if it is of this kind.
  Stepper(Model model, Execution execution, const Samples& first, const Stepper* earlier);
  Stepper(const Stepper&) = delete;

  const Model& model() const { return model_; }
  Index largest_batch() const { return batch_; }
  bool has_gradients() const { return has_gradients_; }
  Replicas& replicas() { return replicas_; }

  /// Leaves the gradient of the samples' mean loss, which it returns. Throws if that isn't finite.
  double compute(const Samples& samples);

 private:
  Model model_;
  Index batch_, steps_ = 0;
  bool has_gradients_ = false;
  Replicas replicas_;
};

}  // namespace pragmanet::run
