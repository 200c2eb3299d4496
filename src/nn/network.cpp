#include "nn/network.hpp"

#include <algorithm>

namespace pragmanet {
namespace {

/// The tensors that depend on a parameter and feed a layer.
std::vector<bool> tensors_with_gradients(const Graph& graph) {
  std::vector<bool> wanted(graph.tensors().size());
  for (const Layer& layer : graph.layers()) {
    const bool trained = !layer.parameters.empty() || wanted[layer.inputs.front()];
    for (const Index output : layer.outputs) wanted[output] = trained && graph.reader_count(output) > 0;
  }
  return wanted;
}

/// Every pass touches the layers' input, output and parameters once, or else the gradient of one of them.
Cost cost_of(const Graph& graph, std::span<const Layer> layers) {
  Cost cost;
  for (const auto* tensors : {&layers.front().inputs, &layers.back().outputs}) {
    for (const Index tensor : *tensors)
      cost.bytes_per_sample += bytes_of<float>(graph.tensors()[tensor].shape.size());
  }
  for (const Layer& layer : layers) {
    cost.flops_per_sample += flops_per_pass(layer.operation);
    for (const Parameter& parameter : layer.parameters)
      cost.bytes_per_call += bytes_of<float>(parameter.spec.size());
  }
  return cost;
}

}  // namespace

Index largest_slice(const Graph& graph, const Device& device) {
  const bool gpu = device.kind == Device::Kind::gpu;
  const Index most_samples = gpu ? 8192 : 256;
  const Index budget = gpu ? Index{4} << 30 : Index{512} << 20;
  Index sample_bytes = 0;
  for (const TensorSpec& tensor : graph.tensors()) sample_bytes += 2 * bytes_of<float>(tensor.shape.size());
  return std::clamp<Index>(budget / sample_bytes, 1, most_samples);
}

Network::Network(const Graph& graph, const Planner& planner, const Options& options, Timeline& timeline)
    : graph_(graph),
      timeline_(timeline),
      has_gradient_(options.training ? tensors_with_gradients(graph)
                                     : std::vector<bool>(graph.tensors().size())),
      places_(graph.tensors().size()) {
  plan_kernels(planner, options);
  plan_memory(options.slice);
  add_timers(options.training);
}

void Network::plan_kernels(const Planner& planner, const Options& options) {
  for (Index first = 0; first < std::ssize(graph_.layers()); first = stages_.back().layers.end) {
    const Layer& layer = graph_.layers()[first];
    const Request request{
        .slice = options.slice,
        .fuse = options.fuse,
        .input_gradient = has_gradient_[layer.inputs.front()] ? Write::overwrite : Write::skip,
        .weight_gradient = options.training && !layer.parameters.empty(),
    };
    Stage& stage = stages_.emplace_back();
    stage.planned = planner.plan(graph_.run_from(first), request);
    stage.layers = {first, first + stage.planned.kernel->needs().operations};
  }
}

void Network::plan_memory(Index slice) {
  const auto place = [&](Index tensor) {
    const Index count = slice * graph_.tensors()[tensor].shape.size();  // Labels are as wide as floats.
    places_[tensor].value = arena_.reserve<float>(count);
    if (has_gradient_[tensor]) places_[tensor].gradient = arena_.reserve<float>(count);
  };
  place(Graph::kImages);
  place(Graph::kLabels);
  Index workspace_bytes = 0;
  for (Stage& stage : stages_) {
    for (const Index output : graph_.layers()[stage.layers.end - 1].outputs) place(output);
    const Kernel::Needs needs = stage.planned.kernel->needs();
    stage.state = arena_.reserve(needs.state_bytes);
    workspace_bytes = std::max(workspace_bytes, needs.workspace_bytes);
  }
  workspace_ = arena_.reserve(workspace_bytes);
}

void Network::add_timers(bool training) {
  const auto add = [&](const Stage& stage, Pass pass) {
    const auto layers = std::span(graph_.layers()).subspan(stage.layers.begin, stage.layers.size());
    std::string name;
    for (const Layer& layer : layers) name += (name.empty() ? "" : "+") + layer.name;
    return timeline_.add({name, pass, stage.planned.backend->name(), stage.layers, cost_of(graph_, layers)});
  };
  for (Stage& stage : stages_) stage.forward_timer = add(stage, Pass::forward);
  if (!training) return;
  for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
    const Layer& first = graph_.layers()[stage->layers.begin];
    if (!first.parameters.empty()) stage->weight_timer = add(*stage, Pass::weight_gradient);
    if (has_gradient_[first.inputs.front()]) stage->data_timer = add(*stage, Pass::data_gradient);
  }
}

void Network::bind(std::byte* memory, float* weights, float* gradients) {
  memory_ = memory;
  const auto operands = [&](const std::vector<Index>& tensors) {
    std::vector<Operand> found;
    found.reserve(tensors.size());
    for (const Index tensor : tensors) {
      const Place& place = places_[tensor];
      found.push_back({memory + place.value, place.gradient == kNone ? nullptr : memory + place.gradient});
    }
    return found;
  };
  for (Stage& stage : stages_) {
    Call& call = stage.call;
    call.inputs = operands(graph_.layers()[stage.layers.begin].inputs);
    call.outputs = operands(graph_.layers()[stage.layers.end - 1].outputs);
    for (Index i = stage.layers.begin; i < stage.layers.end; ++i) {
      for (const Parameter& parameter : graph_.layers()[i].parameters) {
        call.parameters.push_back(
            {weights + parameter.offset, gradients ? gradients + parameter.offset : nullptr});
      }
    }
    call.state = memory + stage.state;
    call.workspace = memory + workspace_;
  }
}

void Network::forward(const Slice& slice) {
  for (Stage& stage : stages_) {
    Call& call = stage.call;
    call.samples = slice.samples;
    call.batch = slice.batch;
    call.first_slice = slice.first;
    call.seed = slice.seed;
    call.step = slice.step;
    call.first_sample = slice.first_sample;
    timeline_.run(stage.forward_timer, stage.planned.backend, [&] { stage.planned.kernel->forward(call); });
    timeline_.note(stage.forward_timer, stage.planned.kernel->shortcut());
  }
}

void Network::backward() {
  for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
    Kernel& kernel = *stage->planned.kernel;
    bool begun = false;
    const auto run = [&](Index timer, void (Kernel::*pass)(const Call&)) {
      if (timer == kNone) return;
      timeline_.run(timer, stage->planned.backend, [&] {
        if (!std::exchange(begun, true)) kernel.begin_backward(stage->call);
        (kernel.*pass)(stage->call);
      });
      timeline_.note(timer, kernel.shortcut());
    };
    run(stage->weight_timer, &Kernel::weight_gradient);
    run(stage->data_timer, &Kernel::data_gradient);
  }
}

}  // namespace pragmanet
