#include "backend/operation.hpp"

#include <algorithm>
#include <numeric>

namespace pragmanet {
namespace {

using Role = ParameterSpec::Role;
using Specs = std::vector<ParameterSpec>;

Specs filters_and_bias(Role role, Index count, const Shape& filter, bool bias) {
  Specs specs{{"weight", role, count, filter}};
  if (bias) specs.push_back({"bias", Role::bias, count});
  return specs;
}

Specs parameters(const Conv& op) {
  return filters_and_bias(Role::conv_weight, op.filters, op.filter(), op.bias);
}
Specs parameters(const Dense& op) {
  return filters_and_bias(Role::dense_weight, op.outputs, op.input, op.bias);
}
Specs parameters(const Embedding& op) { return {{"weight", Role::table, op.vocabulary, {op.width}}}; }

Specs parameters(const BatchNorm& op) {
  const Index channels = op.input.channels;
  return {{"weight", Role::scale, channels},
          {"bias", Role::bias, channels},
          {"running_mean", Role::running_mean, channels},
          {"running_var", Role::running_variance, channels}};
}

Specs parameters(const Lstm& op) {
  Specs specs{{"weight_ih", Role::recurrent, 4 * op.hidden, {op.input.channels}},
              {"weight_hh", Role::recurrent, 4 * op.hidden, {op.hidden}},
              {"bias", Role::bias, 4 * op.hidden}};
  if (op.peepholes) specs.push_back({"peephole", Role::bias, 3 * op.hidden});
  return specs;
}

template <class Op>
Specs parameters(const Op&) {
  return {};
}

}  // namespace

Shape Concat::output() const { return input.with_channels(std::reduce(channels.begin(), channels.end())); }

bool is_loss(const Operation& operation) {
  return std::holds_alternative<SoftmaxLoss>(operation) || std::holds_alternative<DistanceLoss>(operation);
}

std::string_view name_of(const Operation& operation) {
  return std::visit([](const auto& op) { return op.kName; }, operation);
}

std::vector<TensorSpec> inputs_of(const Operation& operation) {
  using Type = TensorSpec::Type;
  const Shape first = std::visit([](const auto& op) { return op.input; }, operation);
  if (std::holds_alternative<SoftmaxLoss>(operation)) return {{first}, {Shape{}, Type::label}};
  if (std::holds_alternative<DistanceLoss>(operation)) return {{first}, {first, Type::target}};
  if (std::holds_alternative<Embedding>(operation)) return {{first, Type::token}};
  if (const auto* product = std::get_if<Multiply>(&operation))
    return {{first}, {product->per_channel ? Shape{first.channels} : first}};
  const auto* join = std::get_if<Join>(&operation);
  std::vector<TensorSpec> inputs(join ? join->count : 1, {first});
  if (const auto* concat = std::get_if<Concat>(&operation)) {
    inputs.clear();
    for (const Index channels : concat->channels) inputs.push_back({first.with_channels(channels)});
  }
  return inputs;
}

std::vector<TensorSpec> outputs_of(const Operation& operation) {
  std::vector<TensorSpec> outputs{{std::visit([](const auto& op) { return op.output(); }, operation)}};
  if (is_loss(operation)) outputs.push_back({Shape{}});
  return outputs;
}

std::vector<ParameterSpec> parameters_of(const Operation& operation) {
  return std::visit([](const auto& op) { return parameters(op); }, operation);
}

Index largest_tensor(const Operation& operation, Index samples) {
  Index largest = samples * std::max(inputs_of(operation).front().shape.size(),
                                     outputs_of(operation).front().shape.size());
  for (const ParameterSpec& parameter : parameters_of(operation))
    largest = std::max(largest, parameter.size());
  return largest;
}

double flops_per_pass(const Operation& operation) {
  double flops = 0;
  for (const ParameterSpec& spec : parameters_of(operation)) {
    if (spec.role == Role::recurrent)
      flops += 2.0 * spec.size() * inputs_of(operation).front().shape.pixels();
    if (spec.role == Role::conv_weight || spec.role == Role::dense_weight)
      flops += 2.0 * spec.size() * outputs_of(operation).front().shape.pixels();
  }
  return flops;
}

}  // namespace pragmanet
