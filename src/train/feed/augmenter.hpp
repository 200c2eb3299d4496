#pragma once

#include "backend/planner.hpp"
#include "data/samples.hpp"
#include "nn/model.hpp"
#include "nn/network.hpp"

namespace pragmanet {

using Gather = Planned<StepKernel<GatherCall>>;

/// Whether training needs `Graph::with_soft_targets`.
inline bool needs_soft_targets(const Model& model) {
  return model.classifies() && (model.recipe.mixes() || model.recipe.class_weights);
}

/// What a recipe does to training samples once they are gathered and cropped: their masks are cropped too,
/// their colours changed, their pairs mixed and their labels weighted.
class Augmenter {
 public:
  /// `slice` counts the network's inputs.
  Augmenter(const Device& device, const Samples& samples, const Model& model, Index slice);

  /// With mixup, the call names two samples for each input. `batch_weight` is the mean of the class weights
  /// in the whole batch, by which PyTorch divides the loss.
  void run(const Gather& gather, GatherCall call, const Slice& slice, double batch_weight) const;

 private:
  int device_;
  const Model& model_;
  Augmentation augmentation_;
  float white_;
  Buffer pairs_, truth_, row_sums_, class_weights_;
};

}  // namespace pragmanet
