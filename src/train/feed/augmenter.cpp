#include "train/feed/augmenter.hpp"

#include "backend/recipe_kernels.hpp"

namespace pragmanet {

Augmenter::Augmenter(const Device& device, const Samples& samples, const Model& model, Index slice)
    : device_(device.id),
      model_(model),
      augmentation_(model.recipe.augmentation.value_or(Augmentation{})),
      white_(samples.element == Element::uint8 && !model.preprocessing.logarithm ? 255 : 0) {
  const Recipe& recipe = model.recipe;
  const Index gathered = (recipe.mixes() ? 2 : 1) * slice;
  if (recipe.mixes()) pairs_ = Buffer(device, bytes_of<float>(gathered * model.graph.input().size()));
  if (recipe.mixes() || recipe.class_weights)
    truth_ = Buffer(device, bytes_of<float>(gathered * samples.truth_size()));
  if (augmentation_.jitter > 0)
    row_sums_ = Buffer(device, bytes_of<float>(gathered * model.graph.input().height));
  if (needs_soft_targets(model)) {
    class_weights_ = upload(device, recipe.class_weights
                                        ? recipe.class_weights->for_labels(samples.labels, model.outputs())
                                        : std::vector(model.outputs(), 1.0F));
  }
}

void Augmenter::run(const Gather& gather, GatherCall call, const Slice& slice, double batch_weight) const {
  const Graph& graph = model_.graph;
  const bool mixes = model_.recipe.mixes(), soft = needs_soft_targets(model_),
             crops_masks = model_.segments() && call.crop;
  float *const x = call.x, *const targets = reinterpret_cast<float*>(call.truth);
  if (mixes) call.x = pairs_.data<float>();
  if (mixes || soft) call.truth = truth_.data<std::int32_t>();
  gather.kernel(call);
  if (!mixes && !soft && !crops_masks && augmentation_.jitter == 0) return;

  gather.backend->wait();
  if (crops_masks)
    crop_masks(device_, call,
               static_cast<float>(std::get<SegmentationLoss>(graph.layers().back().operation).ignored));
  if (augmentation_.jitter > 0)
    jitter_colours(device_, call, graph.input(), static_cast<float>(augmentation_.jitter), white_,
                   row_sums_.data<float>());
  const Random random(slice.seed, Random::Purpose::mixing, slice.step);
  const auto share = static_cast<float>(mixes ? random.symmetric_beta(augmentation_.mixup) : 1);
  if (mixes) mix_pairs(device_, slice.samples, graph.input().size(), share, call.x, x);
  if (soft) {
    spread_labels(
        device_,
        {.samples = slice.samples,
         .classes = model_.outputs(),
         .draws = mixes ? 2 : 1,
         .share = share,
         .smoothing = static_cast<float>(std::get<SoftmaxLoss>(graph.layers().back().operation).smoothing),
         .scale = static_cast<float>(1 / batch_weight),
         .labels = call.truth,
         .weights = class_weights_.data<float>(),
         .targets = targets});
  } else if (mixes && call.stored.truth_size > 0) {
    mix_pairs(device_, slice.samples, call.stored.truth_size, share, truth_.data<float>(), targets);
  }
}

}  // namespace pragmanet
