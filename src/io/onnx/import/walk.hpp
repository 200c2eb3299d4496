#pragma once

#include "io/onnx/import/node.hpp"
#include "nn/model.hpp"

namespace pragmanet::onnx_io {

struct Source {
  const onnx::GraphProto& graph;
  Path folder;
  Index opset;
  Index batch;
  std::string input_name;
  Signal input;
  bool channels_last;
  std::optional<std::set<std::string>> parameters;  ///< The initializers that are trained, if the file says.
};

/// Adds every node to the description, and returns the graph's output. One error lists all the nodes that are
/// refused.
Signal walk(const Source& source, Description& description);

/// For a file with no record of its input. A network that scales its own input gets what that expects, and
/// one that has been trained otherwise is marked as having lost its input.
void settle_input(Model& model);

}  // namespace pragmanet::onnx_io
