#include "nn/graph.hpp"

#include <fnmatch.h>

#include <algorithm>

namespace pragmanet {

Graph::Graph(const Shape& input, Index dimensions)
    : dimensions_(dimensions), tensors_{{input}, {Shape{}, TensorSpec::Type::label}} {}

Index Graph::append(const std::string& name, const Operation& operation, const std::vector<Index>& inputs,
                    const std::vector<std::string>& parameter_names) {
  Layer layer{name, operation, inputs, {}, {}};
  for (const Index input : inputs) ++readers_[input];
  if (inputs.back() == kTruth) tensors_[kTruth] = inputs_of(operation).back();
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

Task Graph::task() const {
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
                       [](const Layer& layer) { return !layer.parameters.empty(); });
}

Index Graph::parameter_count() const {
  Index count = 0;
  for (const Parameter& parameter : parameters())
    count += parameter.spec.is_statistic() ? 0 : parameter.spec.size();
  return count;
}

std::vector<Operation> Graph::run_from(Index first) const {
  constexpr Index kLongestRun = 16;  // Or planning a chain would take the square of its length.
  std::vector<Operation> run{layers_[first].operation};
  for (Index next = first + 1; next < std::min(first + kLongestRun, std::ssize(layers_)); ++next) {
    const Index link = layers_[next - 1].outputs.front();
    if (layers_[next].inputs != std::vector{link} || reader_count(link) != 1) break;
    run.push_back(layers_[next].operation);
  }
  return run;
}

std::vector<std::string> metric_names(const Graph& graph) {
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
