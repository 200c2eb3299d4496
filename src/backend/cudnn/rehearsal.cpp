#include "backend/cudnn/library.hpp"

namespace pragmanet::cudnn {

Rehearsal::Rehearsal(const Device& device, const Operation& operation, const Request& request,
                     const Kernel::Needs& needs) {
  const auto numbers = [&](Index count, Scalar scalar) {
    return buffers_.emplace_back(small_integers(device, count, scalar)).data();
  };
  const auto operand = [&](Index count, Scalar scalar) {
    return Operand{numbers(count, scalar), request.backward() ? numbers(count, scalar) : nullptr};
  };
  call = {.inputs = {operand(request.slice * inputs_of(operation).front().shape.size(), request.scalar)},
          .outputs = {operand(request.slice * outputs_of(operation).front().shape.size(), request.scalar)},
          .state = buffers_.emplace_back(device, needs.state_bytes).data(),
          .workspace = buffers_.emplace_back(device, needs.workspace_bytes).data(),
          .samples = request.slice,
          .batch = request.slice};
  for (const ParameterSpec& spec : parameters_of(operation))
    call.parameters.push_back(operand(spec.size(), Scalar::float32));
}

}  // namespace pragmanet::cudnn
