#include "ops/operation.hpp"

#include <algorithm>

namespace pragmanet {

bool is_loss(const Operation& operation) {
  const TensorSpec::Type last = inputs_of(operation).back().type;
  return last == TensorSpec::Type::label || last == TensorSpec::Type::target;
}

std::string_view name_of(const Operation& operation) {
  return std::visit([](const auto& op) { return op.kName; }, operation);
}

std::vector<TensorSpec> inputs_of(const Operation& operation) {
  const auto inputs = [](const auto& op) -> std::vector<TensorSpec> {
    if constexpr (requires { op.inputs(); }) return op.inputs();
    return {{op.input}};
  };
  return std::visit(inputs, operation);
}

std::vector<TensorSpec> inputs_of(std::span<const Operation> run) {
  std::vector<TensorSpec> inputs = inputs_of(run.front());
  for (const Operation& operation : run.subspan(1)) {
    if (const auto* join = std::get_if<Join>(&operation)) inputs.push_back({join->input});
  }
  return inputs;
}

std::vector<TensorSpec> outputs_of(const Operation& operation) {
  std::vector<TensorSpec> outputs{{std::visit([](const auto& op) { return op.output(); }, operation)}};
  if (is_loss(operation)) outputs.push_back({Shape{}});
  return outputs;
}

std::vector<ParameterSpec> parameters_of(const Operation& operation) {
  const auto parameters = [](const auto& op) -> std::vector<ParameterSpec> {
    if constexpr (requires { op.parameters(); }) return op.parameters();
    return {};
  };
  return std::visit(parameters, operation);
}

double flops_per_pass(const Operation& operation) {
  const auto flops = [](const auto& op) -> double {
    if constexpr (requires { op.flops(); }) return op.flops();
    return 0;
  };
  return std::visit(flops, operation);
}

Index largest_tensor(const Operation& operation, Index samples) {
  Index largest = samples * outputs_of(operation).front().shape.size();
  for (const TensorSpec& input : inputs_of(operation))
    largest = std::max(largest, samples * input.shape.size());
  for (const ParameterSpec& parameter : parameters_of(operation))
    largest = std::max(largest, parameter.size());
  return largest;
}

}  // namespace pragmanet
