#include "nn/network.hpp"

#include <algorithm>
#include <map>

namespace pragmanet {
namespace {

bool is_trained(const Graph& graph, const Network::Options& options, Index layer) {
  return options.training && !graph.layers()[layer].parameters.empty() && !options.frozen[layer];
}

/// For each layer, what its backward pass does with each input's gradient. A tensor has one if it depends on
/// a trained parameter. Its last reader writes first, and the others add.
std::vector<std::vector<Write>> gradient_writes(const Graph& graph, const Network::Options& options) {
  const std::vector<Layer>& layers = graph.layers();
  std::vector<bool> wanted(graph.tensors().size()), written = wanted;
  wanted[Graph::kInput] = options.input_gradient;
  for (Index i = 0; i < std::ssize(layers); ++i) {
    wanted[layers[i].outputs.front()] =
        is_trained(graph, options, i) ||
        std::ranges::any_of(layers[i].inputs, [&](Index input) -> bool { return wanted[input]; });
  }
  std::vector<std::vector<Write>> writes(layers.size());
  for (Index i = std::ssize(layers) - 1; i >= 0; --i) {
    for (const Index input : layers[i].inputs) {
      writes[i].push_back(!wanted[input] ? Write::skip : written[input] ? Write::add : Write::overwrite);
      written[input] = true;
    }
  }
  return writes;
}

/// Of the tensor that a join adds to the run from layer `first`.
Write joined_gradient(const Graph& graph, const std::vector<std::vector<Write>>& writes, Index first,
                      const Run& run) {
  for (Index i = first + 1; i < run.ends.back(); ++i) {
    const Layer& layer = graph.layers()[i];
    if (std::holds_alternative<Join>(layer.operation))
      return writes[i][layer.inputs.front() == graph.layers()[i - 1].outputs.front() ? 1 : 0];
  }
  return Write::skip;
}

/// In bf16, a matrix product makes bfloat16 tensors, and other layers keep to their input's type. The last
/// layer with weights stays in fp32, and so do the predictions.
bool is_narrow(const Graph& graph, Index layer, Scalar input) {
  const std::span later = std::span(graph.layers()).subspan(layer + 1);
  return (input == Scalar::bfloat16 || flops_per_pass(graph.layers()[layer].operation) > 0) &&
         std::ranges::any_of(later, &Layer::can_learn);
}

/// Every pass touches the layers' input, output and parameters once, or else the gradient of one of them.
Cost cost_of(const Graph& graph, Range covered, Pass pass, const Request& request) {
  const auto layers = std::span(graph.layers()).subspan(covered.begin, covered.size());
  Cost cost;
  for (const std::vector<Index>& tensors : {graph.inputs_of(covered), layers.back().outputs}) {
    for (const Index tensor : tensors)
      cost.bytes_per_sample += bytes_of(request.scalar, graph.tensors()[tensor].shape.size());
  }
  for (const Layer& layer : layers) {
    cost.flops_per_sample += flops_per_pass(layer.operation);
    for (const Parameter& parameter : layer.parameters)
      cost.bytes_per_call += bytes_of(widened(request.scalar), parameter.spec.size());
  }
  // An LSTM's walk back through time serves both gradients, and so is timed with the first.
  if (const auto* lstm = std::get_if<Lstm>(&layers.front().operation);
      lstm && pass != Pass::forward && request.weight_gradient) {
    const double walk = lstm->recurrent_flops();
    cost.flops_per_sample += pass == Pass::weight_gradient ? walk : -walk;
  }
  if (std::holds_alternative<FreeTensor>(layers.front().operation))
    cost.bytes_per_sample -= bytes_of(request.scalar, graph.input().size());
  // A product of two inputs has two gradients.
  if (pass == Pass::data_gradient && layers.front().parameters.empty()) cost.flops_per_sample *= 2;
  // An embedding reads only the rows that it needs.
  if (std::holds_alternative<Embedding>(layers.front().operation) && pass == Pass::forward)
    cost.bytes_per_call = 0;
  return cost;
}

}  // namespace

Index largest_slice(const Graph& graph, const Device& device) {
  const bool gpu = device.kind == Device::Kind::gpu;
  const Index most_samples = gpu ? 8192 : 512;
  const Index budget = gpu ? Index{4} << 30 : Index{1} << 30;
  Index sample_bytes = 0;
  for (const TensorSpec& tensor : graph.tensors()) sample_bytes += 2 * bytes_of<float>(tensor.shape.size());
  return std::clamp<Index>(budget / std::max<Index>(sample_bytes, 1), 1, most_samples);
}

Network::Network(const Graph& graph, const Planner& planner, const Options& options, Timeline& timeline)
    : graph_(graph), timeline_(timeline), arrays_(graph.tensors().size(), {.scalar = options.scalar}) {
  plan_kernels(planner, options);
  plan_memory(options);
  add_timers();
}

void Network::plan_kernels(const Planner& planner, const Options& options) {
  const std::vector<std::vector<Write>> writes = gradient_writes(graph_, options);
  const bool narrows = planner.preferred().arithmetic().stores(Scalar::bfloat16);
  std::map<Index, Index> unread_relus;  // For such a tensor, the stage that makes it.
  const Index count = std::ssize(graph_.layers()) - (options.without_loss ? 1 : 0);
  for (Index first = 0; first < count; first = stages_.back().layers.end) {
    const std::vector<Index>& inputs = graph_.layers()[first].inputs;
    const auto relu = unread_relus.extract(inputs.front());  // Its first reader writes its gradient last.
    std::vector<Scalar> given;
    for (const Index input : inputs) {
      given.push_back(arrays_[input].scalar);
      unread_relus.erase(input);
    }
    const Run run = graph_.run_from(first);
    Stage& stage = stages_.emplace_back();
    stage.request = {
        .slice = options.slice,
        .fuse = options.fuse,
        .input_gradient = writes[first].front(),
        .weight_gradient = is_trained(graph_, options, first),
        .training = options.training,
        .other_gradients = {writes[first].begin() + 1, writes[first].end()},
        .scalar = narrows && is_narrow(graph_, first, given.front()) ? Scalar::bfloat16 : options.scalar,
        .after_relu = options.fuse && relu && writes[first].front() != Write::skip,
        .joined_gradient = joined_gradient(graph_, writes, first, run)};
    stage.planned = planner.plan(run.operations, stage.request, given);
    stage.request.scalar = stage.planned.scalar;

    const Kernel::Needs needs = stage.planned.kernel->needs();
    stage.layers = {first, run.ends[needs.operations - 1]};
    if (const std::vector<Index> all = graph_.inputs_of(stage.layers); all.size() > inputs.size()) {
      stage.request.other_gradients = {stage.request.joined_gradient};
      unread_relus.erase(all.back());
    }
    const std::vector<Index>& outputs = graph_.layers()[stage.layers.end - 1].outputs;
    for (const Index output : outputs) arrays_[output].scalar = stage.planned.scalar;
    if (needs.masks_input_gradient) stages_[relu.mapped()].call.gradient_is_masked = true;
    if (needs.ends_in_relu) unread_relus[outputs.front()] = std::ssize(stages_) - 1;
  }
}

/// Time counts the forward passes, and then the backward ones.
void Network::plan_memory(const Options& options) {
  const Index end = 2 * std::ssize(stages_);
  const auto use = [&](Index tensor, Index Arrays::* part, Index time) {
    Index& array = arrays_[tensor].*part;
    if (array == kNone)
      array =
          plan_.add(bytes_of(arrays_[tensor].scalar, options.slice * graph_.tensors()[tensor].shape.size()));
    plan_.use(array, time);
  };
  for (const Index given : {Graph::kInput, Graph::kTruth}) use(given, &Arrays::value, -1);
  for (const Index result : options.without_loss
                                ? std::vector{graph_.scores()}
                                : std::vector{graph_.truth(), graph_.predictions(), graph_.losses()})
    use(result, &Arrays::value, end);
  if (options.without_loss) use(graph_.scores(), &Arrays::gradient, std::ssize(stages_));
  if (options.input_gradient) use(Graph::kInput, &Arrays::gradient, end);
  Index workspace_bytes = 0;
  for (Index forward = 0; forward < std::ssize(stages_); ++forward) {
    Stage& stage = stages_[forward];
    const Kernel::Needs needs = stage.planned.kernel->needs();
    const std::vector<Index> inputs = graph_.inputs_of(stage.layers);
    const Layer& last = graph_.layers()[stage.layers.end - 1];
    const Index backward = stage.request.backward() ? end - 1 - forward : forward;
    for (Index i = 0; i < std::ssize(inputs); ++i) {
      const bool joined = i >= std::ssize(graph_.layers()[stage.layers.begin].inputs);
      use(inputs[i], &Arrays::value, needs.backward_reads_inputs && !joined ? backward : forward);
      if (stage.request.gradient_of(i) != Write::skip)
        use(inputs[i], &Arrays::gradient, is_loss(last.operation) ? forward : backward);
    }
    for (const Index output : last.outputs) {
      use(output, &Arrays::value, forward);
      if (needs.backward_reads_outputs) use(output, &Arrays::value, backward);
      if (stage.request.backward() && !is_loss(last.operation)) use(output, &Arrays::gradient, backward);
    }
    stage.state = plan_.add(needs.state_bytes);
    plan_.use(stage.state, needs.state_lasts ? -1 : forward);
    plan_.use(stage.state, needs.state_lasts ? end : backward);
    workspace_bytes = std::max(workspace_bytes, needs.workspace_bytes);
  }
  workspace_ = plan_.place();
  bytes_ = workspace_ + workspace_bytes;
}

void Network::add_timers() {
  const auto add = [&](const Stage& stage, Pass pass) {
    const auto layers = std::span(graph_.layers()).subspan(stage.layers.begin, stage.layers.size());
    std::string name;
    for (const Layer& layer : layers) name += (name.empty() ? "" : "+") + layer.name;
    return timeline_.add({name, pass, stage.planned.backend->name(), stage.layers,
                          cost_of(graph_, stage.layers, pass, stage.request)});
  };
  for (Stage& stage : stages_) stage.forward_timer = add(stage, Pass::forward);
  for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
    if (stage->request.weight_gradient) stage->weight_timer = add(*stage, Pass::weight_gradient);
    if (stage->request.data_gradient()) stage->data_timer = add(*stage, Pass::data_gradient);
  }
}

void Network::bind(std::byte* memory, float* weights, float* gradients) {
  memory_ = memory;
  const auto operands = [&](const std::vector<Index>& tensors) {
    std::vector<Operand> found;
    found.reserve(tensors.size());
    for (const Index tensor : tensors) {
      const Index value = arrays_[tensor].value, gradient = arrays_[tensor].gradient;
      found.push_back(
          {memory + plan_.offset(value), gradient == kNone ? nullptr : memory + plan_.offset(gradient)});
    }
    return found;
  };
  for (Stage& stage : stages_) {
    Call& call = stage.call;
    call.inputs = operands(graph_.inputs_of(stage.layers));
    call.outputs = operands(graph_.layers()[stage.layers.end - 1].outputs);
    for (Index i = stage.layers.begin; i < stage.layers.end; ++i) {
      for (const Parameter& parameter : graph_.layers()[i].parameters) {
        call.parameters.push_back(
            {weights + parameter.offset, gradients ? gradients + parameter.offset : nullptr});
      }
    }
    call.state = memory + plan_.offset(stage.state);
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
    call.same_weights = slice.same_weights;
    timeline_.run(stage.forward_timer, stage.planned.backend, [&] { stage.planned.kernel->forward(call); });
    timeline_.note(stage.forward_timer, stage.planned.kernel->effort());
  }
}

void Network::backward(const std::function<void(Index)>& on_final) {
  for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
    Kernel& kernel = *stage->planned.kernel;
    bool begun = false;
    const auto run = [&](Index timer, void (Kernel::*pass)(const Call&)) {
      if (timer == kNone) return;
      timeline_.run(timer, stage->planned.backend, [&] {
        if (!std::exchange(begun, true)) kernel.begin_backward(stage->call);
        (kernel.*pass)(stage->call);
      });
      timeline_.note(timer, kernel.effort());
    };
    run(stage->weight_timer, &Kernel::weight_gradient);
    for (const Parameter& parameter : graph_.layers()[stage->layers.begin].parameters) {
      if (on_final && !parameter.spec.is_statistic()) on_final(parameter.flat().end);
    }
    run(stage->data_timer, &Kernel::data_gradient);
  }
}

}  // namespace pragmanet
