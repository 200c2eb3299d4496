#include "backend/operation.hpp"

#include <algorithm>

namespace pragmanet {

std::string_view name_of(const Operation& operation) {
  return std::visit([](const auto& op) { return op.kName; }, operation);
}

std::vector<TensorSpec> inputs_of(const Operation& operation) {
  std::vector<TensorSpec> inputs{{std::visit([](const auto& op) { return op.input; }, operation)}};
  if (std::holds_alternative<SoftmaxLoss>(operation)) inputs.push_back({Shape{}, TensorSpec::Type::label});
  return inputs;
}

std::vector<TensorSpec> outputs_of(const Operation& operation) {
  std::vector<TensorSpec> outputs{{std::visit([](const auto& op) { return op.output(); }, operation)}};
  if (std::holds_alternative<SoftmaxLoss>(operation)) outputs.push_back({Shape{}});
  return outputs;
}

std::vector<ParameterSpec> parameters_of(const Operation& operation) {
  using Role = ParameterSpec::Role;
  if (const auto* conv = std::get_if<Conv>(&operation)) {
    return {{Role::conv_weight, conv->filters, conv->filter()}, {Role::bias, conv->filters, {}}};
  }
  if (const auto* dense = std::get_if<Dense>(&operation)) {
    return {{Role::dense_weight, dense->outputs, dense->input}, {Role::bias, dense->outputs, {}}};
  }
  return {};
}

Index largest_tensor(const Operation& operation, Index samples) {
  Index largest = samples * std::max(inputs_of(operation).front().shape.size(),
                                     outputs_of(operation).front().shape.size());
  for (const ParameterSpec& parameter : parameters_of(operation))
    largest = std::max(largest, parameter.size());
  return largest;
}

double flops_per_pass(const Operation& operation) {
  const std::vector<ParameterSpec> parameters = parameters_of(operation);
  if (parameters.empty()) return 0;
  return 2.0 * parameters.front().size() * outputs_of(operation).front().shape.pixels();
}

}  // namespace pragmanet
