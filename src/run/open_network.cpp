#include "run/open_network.hpp"

#include "core/text.hpp"
#include "device/host/host.hpp"
#include "io/weights/weights_file.hpp"
#include "run/model.hpp"

namespace pragmanet::run {

OpenNetwork::OpenNetwork(Model model, const Execution& execution, Index samples, bool training,
                         bool input_gradient)
    : model_(std::move(model)),
      parameters_(model_.graph.parameters()),
      device_(execution.devices.front()),
      options_{.slice = samples,
               .fuse = execution.fuse,
               .training = training,
               .frozen = model_.recipe.frozen_in(0, model_.graph),
               .without_loss = true,
               .input_gradient = input_gradient},
      planner_(execution.backend, device_, execution.options),
      network_(model_.graph, planner_, options_, timeline_) {
  if (training) require_trainable(model_);
  const Index flat = model_.graph.flat_size();
  if (device_.is_host())
    require_host_memory(network_.bytes() + 2.0 * bytes_of<float>(flat),
                        "a batch of " + counted(samples, "sample"));
  memory_ = Buffer(device_, network_.bytes());
  weights_ = upload(device_, model_.starting_weights());
  gradients_ = upload(device_, std::vector<float>(training ? flat : 0));
  staging_.resize(device_.is_host() ? 0 : flat);
  network_.bind(memory_.data(), weights_.data<float>(), gradients_.data<float>());
  model_.weights.reset();
}

void OpenNetwork::require_all(std::size_t tensors) const {
  if (tensors != parameters_.size())
    throw Error("the model has {}, not {}", counted(std::ssize(parameters_), "tensor"), tensors);
}

void OpenNetwork::forward(std::span<const float* const> tensors, const float* inputs, Index samples,
                          std::uint64_t seed, float* scores) {
  const Graph& graph = model_.graph;
  require_all(tensors.size());
  if (samples < 1 || samples > options_.slice)
    throw Error("a batch must have 1 to {} samples", options_.slice);
  const Index vocabulary = graph.vocabulary(), count = samples * graph.input().size();
  for (Index i = 0; i < count && vocabulary > 0; ++i) {
    if (!(inputs[i] >= 0 && inputs[i] < vocabulary))
      throw Error("the inputs have the token {}, but tokens run from 0 to {}", inputs[i], vocabulary - 1);
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i]) continue;
    const auto& [name, spec, offset] = parameters_[i];
    from_pytorch(spec, tensors[i], on_host(weights_) + offset);
    if (!device_.is_host())
      copy_bytes(device_, weights_.data<float>() + offset, host_device(), &staging_[offset],
                 bytes_of<float>(spec.size()));
  }
  copy_bytes(device_, network_.tensor<float>(Graph::kInput), host_device(), inputs, bytes_of<float>(count));
  network_.forward({.samples = samples, .batch = samples, .seed = seed});
  timeline_.wait();
  copy_bytes(host_device(), scores, device_, network_.tensor<float>(graph.scores()),
             bytes_of<float>(samples * model_.outputs()));
  samples_ = options_.training ? samples : 0;
}

void OpenNetwork::backward(const float* score_gradients, std::span<float* const> gradients,
                           float* input_gradients) {
  const Graph& graph = model_.graph;
  require_all(gradients.size());
  const Index samples = std::exchange(samples_, 0);
  if (samples == 0) throw Error("a backward pass must follow a forward pass in training");
  if (input_gradients && !options_.input_gradient) throw Error("the inputs' gradient was not planned for");
  copy_bytes(device_, network_.gradient(graph.scores()), host_device(), score_gradients,
             bytes_of<float>(samples * model_.outputs()));
  network_.backward();
  timeline_.wait();
  copy_bytes(host_device(), staging_.data(), device_, gradients_.data(),
             bytes_of<float>(std::ssize(staging_)));
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i])
      to_pytorch(parameters_[i].spec, on_host(gradients_) + parameters_[i].offset, gradients[i]);
  }
  if (input_gradients)
    copy_bytes(host_device(), input_gradients, device_, network_.gradient(Graph::kInput),
               bytes_of<float>(samples * graph.input().size()));
}

}  // namespace pragmanet::run
