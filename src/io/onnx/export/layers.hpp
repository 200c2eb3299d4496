#pragma once

#include "io/onnx/schema.hpp"
#include "nn/model.hpp"

namespace pragmanet::onnx_io {

/// From the preprocessed input to just before the loss. Returns the opset that the nodes need.
Index write_layers(const TrainedModel& trained, onnx::GraphProto& graph);

}  // namespace pragmanet::onnx_io
