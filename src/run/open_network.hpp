#pragma once

#include <span>

#include "nn/model.hpp"
#include "nn/network.hpp"
#include "train/execution.hpp"

namespace pragmanet::run {

/// A model's layers on one device, for a caller who has the weights, the loss and the optimizer. All arrays
/// are the host's. Tensors come in the order of `Graph::parameters`, and in PyTorch's layout.
class OpenNetwork {
 public:
  OpenNetwork(Model model, const Execution& execution, Index samples, bool training, bool input_gradient);
  OpenNetwork(const OpenNetwork&) = delete;

  /// A tensor that is null keeps the model's own values. The seed decides dropout.
  void forward(std::span<const float* const> tensors, const float* inputs, Index samples, std::uint64_t seed,
               float* scores);

  /// Once, after a forward pass in training. Whatever is null is not wanted. In place of a running
  /// statistic's gradient comes the batch's own statistic.
  void backward(const float* score_gradients, std::span<float* const> gradients, float* input_gradients);

 private:
  void require_all(std::size_t tensors) const;
  float* on_host(const Buffer& flat) { return device_.is_host() ? flat.data<float>() : staging_.data(); }

  Model model_;
  std::vector<Parameter> parameters_;
  Device device_;
  Network::Options options_;
  Planner planner_;
  Timeline timeline_{false};
  Network network_;
  Buffer memory_, weights_, gradients_;
  std::vector<float> staging_;  // Of one flat buffer, for a device.
  Index samples_ = 0;           // That await their backward pass.
};

}  // namespace pragmanet::run
