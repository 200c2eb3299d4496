#include "nn/graph.hpp"

#include <algorithm>

namespace pragmanet {

Graph::Graph(const Shape& input) : tensors_{{input}, {Shape{}, TensorSpec::Type::label}} {}

void Graph::append(const std::string& name, const Operation& operation) {
  Layer layer{name, operation, {}, {}, {}, {}};
  for (const TensorSpec& input : inputs_of(operation)) {
    layer.inputs.push_back(input.type == TensorSpec::Type::label ? kLabels : last_output());
  }
  for (const TensorSpec& output : outputs_of(operation)) {
    layer.outputs.push_back(std::ssize(tensors_));
    tensors_.push_back(output);
  }
  for (const ParameterSpec& spec : parameters_of(operation)) {
    layer.parameters.push_back({name + (spec.role == ParameterSpec::Role::bias ? ".bias" : ".weight"), spec});
  }
  layers_.push_back(std::move(layer));
  place_parameters();
}

void Graph::place_parameters() {
  constexpr Index kAlignment = 64;
  Index end = 0;
  for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
    layer->flat.begin = end;
    for (Parameter& parameter : layer->parameters) {
      parameter.offset = end;
      end += round_up(parameter.spec.size(), kAlignment);
    }
    layer->flat.end = end;
  }
}

std::vector<Parameter> Graph::parameters() const {
  std::vector<Parameter> all;
  for (const Layer& layer : layers_) all.insert(all.end(), layer.parameters.begin(), layer.parameters.end());
  return all;
}

Index Graph::parameter_count() const {
  Index count = 0;
  for (const Parameter& parameter : parameters()) count += parameter.spec.size();
  return count;
}

std::vector<Operation> Graph::run_from(Index first) const {
  std::vector<Operation> run{layers_[first].operation};
  for (Index next = first + 1; next < std::ssize(layers_); ++next) {
    const Index link = layers_[next - 1].outputs.front();
    if (layers_[next].inputs.front() != link || reader_count(link) != 1) break;
    run.push_back(layers_[next].operation);
  }
  return run;
}

Index Graph::reader_count(Index tensor) const {
  Index count = 0;
  for (const Layer& layer : layers_) count += std::ranges::count(layer.inputs, tensor);
  return count;
}

}  // namespace pragmanet
