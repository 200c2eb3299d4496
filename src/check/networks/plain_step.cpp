#include "check/networks/networks.hpp"

#include <cstring>
#include <numeric>

#include "backend/loops/backend.hpp"

namespace pragmanet::check {
namespace {

template <class T>
void read_share(const Model& model, const Samples& samples, Range share, std::vector<T>& x,
                std::vector<T>& truth) {
  const Samples::Reader read = samples.reader();
  std::vector<std::uint8_t> stored(samples.sample_bytes());
  std::vector<float> targets(samples.target_size);
  const Index size = samples.shape.size();

  for (Index n = 0; n < share.size(); ++n) {
    read(share.begin + n, stored.data(), targets.data());
    for (Index i = 0; i < size; ++i) {
      x[n * size + i] =
          (value_at(stored.data(), samples.element, i) / samples.scale - model.preprocessing.mean.front()) /
          model.preprocessing.deviation.front();
    }
    std::ranges::copy(targets, truth.begin() + n * samples.target_size);
  }
  if (model.classifies())
    std::memcpy(truth.data(), &samples.labels[share.begin], bytes_of<std::int32_t>(share.size()));
}

/// Returns its part of the loss.
template <class T>
double add_share(const Model& model, std::vector<T>& weights, const Samples& samples, Range share, Index step,
                 std::vector<T>& gradient) {
  const Graph& graph = model.graph;
  std::vector<std::vector<T>> values;
  for (const TensorSpec& tensor : graph.tensors()) values.emplace_back(share.size() * tensor.shape.size());
  std::vector<std::vector<T>> gradients = values;
  read_share(model, samples, share, values[Graph::kInput], values[Graph::kTruth]);

  const std::shared_ptr<Backend> backend = loops::make_backend<T>(host_device());
  std::vector<std::pair<std::unique_ptr<Kernel>, Call>> taken;
  std::vector<std::vector<double>> scratch;
  const auto new_scratch = [&](Index bytes) {
    return reinterpret_cast<std::byte*>(scratch.emplace_back(bytes / sizeof(double) + 1).data());
  };
  for (const Layer& layer : graph.layers()) {
    const Request request{.slice = share.size(),
                          .input_gradient = Write::add,
                          .weight_gradient = !layer.parameters.empty(),
                          .training = true,
                          .other_gradients = std::vector(layer.inputs.size() - 1, Write::add),
                          .scalar = kScalarOf<T>};
    std::unique_ptr<Kernel> kernel = backend->plan({&layer.operation, 1}, request);
    Call call{.state = new_scratch(kernel->needs().state_bytes),
              .workspace = new_scratch(kernel->needs().workspace_bytes),
              .samples = share.size(),
              .batch = samples.count,
              .first_slice = false,
              .seed = model.recipe.seed,
              .step = step,
              .first_sample = share.begin};
    for (const Index i : layer.inputs) call.inputs.push_back({values[i].data(), gradients[i].data()});
    for (const Index i : layer.outputs) call.outputs.push_back({values[i].data(), gradients[i].data()});
    for (const Parameter& parameter : layer.parameters)
      call.parameters.push_back({&weights[parameter.offset], &gradient[parameter.offset]});
    kernel->forward(call);
    taken.emplace_back(std::move(kernel), call);
  }

  for (; !taken.empty(); taken.pop_back()) {
    const auto& [kernel, call] = taken.back();
    kernel->begin_backward(call);
    kernel->weight_gradient(call);
    kernel->data_gradient(call);
  }
  return std::reduce(values[graph.losses()].begin(), values[graph.losses()].end(), 0.0) / samples.count;
}

}  // namespace

template <class T>
PlainStep plain_step(const Model& model, const std::vector<float>& weights, const Samples& samples,
                     Index devices, Index step) {
  std::vector<T> own_weights(weights.begin(), weights.end()), gradient(weights.size());
  double loss = 0;
  for (Index device = 0; device < std::min(devices, samples.count); ++device)
    loss +=
        add_share(model, own_weights, samples, Range{0, samples.count}.part(device, devices), step, gradient);
  return {loss, {gradient.begin(), gradient.end()}};
}

template decltype(plain_step<float>) plain_step<float>;
template decltype(plain_step<double>) plain_step<double>;

}  // namespace pragmanet::check
