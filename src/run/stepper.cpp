#include "run/stepper.hpp"

#include <cmath>

#include "core/text.hpp"
#include "run/model.hpp"
#include "train/whitening.hpp"

namespace pragmanet::run {
namespace {

Model ready_for_steps(Model model) {
  require_trainable(model);
  require_sound(model.recipe, model);
  require_weight_for_each_class(model);
  if (std::exchange(model.recipe.average, 0) > 0) notice("single steps keep no average of the weights");
  return model;
}

}  // namespace

Stepper::Stepper(Model model, Execution execution, const Samples& first, const Stepper* earlier)
    : model_(ready_for_steps(std::move(model))),
      batch_(first.count),
      replicas_(model_, std::move(execution), {.training = batch_}) {
  std::vector<float> weights = model_.starting_weights();
  if (!model_.weights) whiten(model_, first, weights);
  replicas_.set_weights(weights);
  model_.weights.reset();
  if (!earlier) return;
  steps_ = earlier->steps_;
  if (earlier->model_.recipe.rule.method == model_.recipe.rule.method)
    replicas_.set_optimizer_state(earlier->replicas_.front().optimizer_state());
}

double Stepper::compute(const Samples& samples) {
  const Range all{0, samples.count};
  has_gradients_ = false;
  replicas_.set_training_samples(samples);
  replicas_.begin_epoch(file_order(samples.count), {all});
  const double loss = replicas_.step(all, steps_++, std::nullopt).loss;
  if (!std::isfinite(loss))
    throw Error("the loss is not finite, so the weights stay as they were; lower --lr");
  has_gradients_ = true;
  return loss;
}

}  // namespace pragmanet::run
