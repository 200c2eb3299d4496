#pragma once

#include "io/onnx/node.hpp"

namespace pragmanet::onnx_io {

struct Source {
  const onnx::GraphProto& graph;
  Path folder;
  Index opset;
  Index batch;
  std::string input_name;
  Signal input;
};

/// Adds every node to the description, and returns the graph's output. One error lists all the nodes that are
/// refused.
Signal walk(const Source& source, Description& description);

}  // namespace pragmanet::onnx_io
