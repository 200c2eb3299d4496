// Layers that exporters write as several nodes. Each is recognised from the layers that those became.
#pragma once

#include "io/onnx/import/description.hpp"

namespace pragmanet::onnx_io {

/// Whether the gate is 1 + erf(x / sqrt(2)), as GELU is written before opset 20.
bool is_gelus_gate(const Description& model, const Signal& x, const Signal& gate);

/// If the sum ends a global response norm whose weight and bias are trained lists, adds that as one layer.
std::optional<Output> as_response_norm(Description& model, const Output& sum);

}  // namespace pragmanet::onnx_io
