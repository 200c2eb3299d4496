#pragma once

#include <map>
#include <set>
#include <string>
#include <variant>

#include "io/onnx/schema.hpp"
#include "io/weights/safetensors.hpp"

namespace pragmanet::onnx_io {

using Attributes = std::map<std::string, std::variant<Index, double, Extents, std::string>>;

/// Appends to an ONNX graph. Whatever makes a tensor returns its name, which no other has.
class GraphWriter {
 public:
  explicit GraphWriter(onnx::GraphProto& graph) : graph_(graph) {}

  /// Keeps a name for `named`.
  void reserve(const std::string& name) { taken_.insert(name); }

  /// What follows is named after this layer.
  void begin(const std::string& layer) { layer_ = layer; }

  // The batch, which is free, goes before `sample`.
  std::string input(const std::string& name, bool integers, const Extents& sample);
  void output(const std::string& from, const std::string& name, const Extents& sample);

  /// Only output number `wanted` is kept.
  std::string node(const std::string& type, const std::vector<std::string>& inputs,
                   const Attributes& attributes = {}, int wanted = 0);

  /// On the latest node.
  void remark(const std::string& text) { graph_.mutable_node()->rbegin()->set_doc_string(text); }

  std::string named(const std::string& name, const StoredTensor& tensor);
  std::string reals(const StoredTensor& tensor) { return named(fresh(layer_ + "/constant"), tensor); }
  std::string real(float value) { return reals({{}, {value}}); }
  std::string integers(const Extents& values);

 private:
  std::string fresh(const std::string& name);

  onnx::GraphProto& graph_;
  std::set<std::string> taken_;
  std::string layer_;
};

}  // namespace pragmanet::onnx_io
