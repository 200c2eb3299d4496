#include "nn/graph.hpp"

#include <fnmatch.h>

#include <algorithm>

namespace pragmanet {

Graph::Graph(const Shape& input, Index dimensions)
    : dimensions_(dimensions), tensors_{{input}, {Shape{}, TensorSpec::Type::label}} {}

Index Graph::append(const std::string& name, const Operation& operation, const std::vector<Index>& inputs,
                    const std::vector<std::string>& parameter_names) {
  Layer layer{name, operation, inputs, {}, {}};
  for (const Index input : inputs) readers_[input] += std::holds_alternative<FreeTensor>(operation) ? 0 : 1;
  if (inputs.back() == kTruth) tensors_[kTruth] = pragmanet::inputs_of(operation).back();
  for (const TensorSpec& output : outputs_of(operation)) {
    layer.outputs.push_back(std::ssize(tensors_));
    tensors_.push_back(output);
    readers_.push_back(0);
  }
  for (const ParameterSpec& spec : parameters_of(operation))
    layer.parameters.push_back({parameter_names[layer.parameters.size()], spec});
  layers_.push_back(std::move(layer));
  if (is_loss(operation)) place_parameters();
  return layers_.back().outputs.front();
}

void Graph::place_parameters() {
  flat_size_ = 0;
  for (const bool statistics : {false, true}) {
    for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
      for (Parameter& parameter : layer->parameters) {
        if (parameter.spec.is_statistic() != statistics) continue;
        parameter.offset = flat_size_;
        flat_size_ = parameter.flat().end;
      }
    }
  }
}

Graph Graph::with_soft_targets() const {
  Graph soft = *this;
  soft.layers_.back().operation = CrossEntropy{output(), false};
  soft.tensors_[kTruth] = {output(), TensorSpec::Type::target};
  return soft;
}

Task Graph::task() const {
  if (const auto* loss = std::get_if<CrossEntropy>(&layers_.back().operation); loss && loss->binary)
    return Task::tagging;
  if (std::holds_alternative<SegmentationLoss>(layers_.back().operation)) return Task::segmentation;
  if (truth() == kInput) return Task::reconstruction;
  return tensors_[kTruth].type == TensorSpec::Type::label ? Task::classification : Task::regression;
}

Index Graph::vocabulary() const {
  Index smallest = 0;
  for (const Layer& layer : layers_) {
    const auto* embedding = std::get_if<Embedding>(&layer.operation);
    if (embedding && (smallest == 0 || embedding->vocabulary < smallest)) smallest = embedding->vocabulary;
  }
  return smallest;
}

bool Graph::has_batch_norm() const {
  return std::ranges::any_of(
      layers_, [](const Layer& layer) { return std::holds_alternative<BatchNorm>(layer.operation); });
}

std::vector<Parameter> Graph::parameters() const {
  std::vector<Parameter> all;
  for (const Layer& layer : layers_) all.insert(all.end(), layer.parameters.begin(), layer.parameters.end());
  return all;
}

const Layer& Graph::head() const {
  return *std::find_if(layers_.rbegin(), layers_.rend(),
                       [](const Layer& layer) { return layer.can_learn(); });
}

Index Graph::parameter_count() const {
  Index count = 0;
  for (const Parameter& parameter : parameters())
    count += parameter.spec.is_trained() ? parameter.spec.size() : 0;
  return count;
}

std::optional<Swish> Graph::swish_at(Index layer, Index input) const {
  const Layer& gate = layers_[layer];
  if (gate.inputs != std::vector{input} || reader_count(input) != 2 ||
      reader_count(gate.outputs.front()) != 1)
    return std::nullopt;
  const Layer& product = layers_[layer + 1];
  if (!std::holds_alternative<Multiply>(product.operation) ||
      !std::ranges::is_permutation(product.inputs, std::array{input, gate.outputs.front()}))
    return std::nullopt;
  const Shape& shape = tensors_[input].shape;
  const Rescale hard{shape, std::vector(shape.channels, 1.0F / 6), std::vector(shape.channels, 0.5F), 0, 1};
  if (gate.operation == Operation{hard}) return Swish{shape, true};
  if (gate.operation == Operation{Activate{shape, {Activation::Kind::sigmoid}}}) return Swish{shape};
  return std::nullopt;
}

Run Graph::run_from(Index first) const {
  constexpr Index kLongestRun = 16;  // Or planning a chain would take the square of its length.
  Run run{{layers_[first].operation}, {first + 1}};
  for (Index next = first + 1; next < std::min(first + kLongestRun, std::ssize(layers_));
       next = run.ends.back()) {
    const Index link = layers_[next - 1].outputs.front();
    const Layer& layer = layers_[next];
    if (pragmanet::inputs_of(layer.operation).front().shape != tensors_[link].shape) break;
    const auto* join = std::get_if<Join>(&layer.operation);
    const bool adds = join && join->count == 2 && !join->mean && inputs_of({first, next}).size() == 1 &&
                      std::ranges::count(layer.inputs, link) == 1;
    const std::optional<Swish> swish = swish_at(next, link);
    if (!swish && (reader_count(link) != 1 || (join ? !adds : layer.inputs != std::vector{link}))) break;
    run.operations.push_back(swish ? *swish : layer.operation);
    run.ends.push_back(next + (swish ? 2 : 1));
  }
  return run;
}

std::vector<Index> Graph::inputs_of(Range layers) const {
  std::vector<Index> inputs = layers_[layers.begin].inputs;
  for (Index i = layers.begin + 1; i < layers.end; ++i) {
    if (std::holds_alternative<Join>(layers_[i].operation))
      std::ranges::remove_copy(layers_[i].inputs, std::back_inserter(inputs), layers_[i - 1].outputs.front());
  }
  return inputs;
}

std::vector<std::string> metric_names(const Graph& graph) {
  if (graph.task() == Task::segmentation) return {"mean_iou", "pixel_accuracy"};
  if (graph.task() == Task::tagging) return {"mean_ap", "f1"};
  if (graph.task() == Task::regression) return {"mae"};
  if (graph.task() == Task::reconstruction) return {"mae", "pearson"};
  if (graph.output().size() > 5) return {"accuracy", "top5"};
  return {"accuracy"};
}

bool matches(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
           fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace pragmanet
