#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>

#include "io/onnx/import/constant.hpp"
#include "io/onnx/import/description.hpp"

namespace pragmanet::onnx_io {

/// What a tensor's name stands for.
using Known = std::variant<std::shared_ptr<const Constant>, Signal>;

/// One node, with its inputs looked up. An accessor throws if the file has something else than it returns.
struct Node {
  const onnx::NodeProto& proto;
  const std::map<std::string, Known>& known;
  Description& model;
  const Path& folder;
  Index opset;
  Index batch;  ///< The file's, or a stand-in where it is free.
  const std::map<std::string, Index>& readers;
  bool is_last;  ///< Its output is the model's, and nothing else reads it.

  const std::string& type() const { return proto.op_type(); }

  bool is_read(Index output) const {
    return output < proto.output_size() && !proto.output(output).empty() &&
           readers.contains(proto.output(output));
  }

  Index input_count() const { return proto.input_size(); }
  bool has_input(Index i) const { return i < input_count() && !proto.input(i).empty(); }
  bool is_constant(Index i) const { return !std::holds_alternative<Signal>(input(i)); }
  const Known& input(Index i) const;
  /// A constant that is neither trained nor made from one that is.
  bool is_fixed(Index i) const { return is_constant(i) && !constant(i).learned; }
  /// A constant becomes a layer.
  Signal signal(Index i) const;
  const Constant& constant(Index i) const;
  const Constant& reals(Index i) const;
  const std::vector<Index>& integers(Index i) const;
  Weights weights(Index i) const;

  /// As the file has them, with all the samples.
  Extents extents(Index i) const;
  Extents extents(const Signal& signal) const;

  bool has(const std::string& attribute) const;
  Index integer(const std::string& attribute, std::optional<Index> otherwise = {}) const;
  float real(const std::string& attribute, float otherwise) const;
  std::string text(const std::string& attribute, const std::string& otherwise) const;
  std::vector<Index> list(const std::string& attribute, std::vector<Index> otherwise = {}) const;
  Constant tensor(const std::string& attribute) const;

  /// Whether the input is absent, or is fixed and has only this value.
  bool is_all(Index i, float value) const {
    return !has_input(i) || (is_fixed(i) && std::ranges::count(reals(i).reals, value) == constant(i).size());
  }

  // For what was an attribute in early opsets, and became input i.
  std::vector<Index> list(const std::string& attribute, Index i) const;
  float real(const std::string& attribute, Index i, float otherwise) const;
};

/// Counted from the front, where a negative one counts from the back.
Index axis_in(Index rank, Index axis);

/// Throws if the samples lie along it.
Index axis_within_a_sample(const Signal& signal, Index axis);

/// How a type of node is imported. A node with any other attribute is refused, so none is ever ignored.
struct Operator {
  // Each gives output number `which`. One that is missing has no use for such inputs.
  std::function<Known(const Node&, Index which)> convert;
  std::vector<std::string> attributes;
  std::function<Constant(const Node&, Index which)> fold;  ///< For inputs that are all constants.
  Index outputs = 1;                                       ///< That may be read.
};

using Operators = std::map<std::string, Operator>;

/// For a node with one output.
template <class Result>
auto only(Result (*function)(const Node&)) {
  return [function](const Node& node, Index) { return function(node); };
}

inline Known known(Constant constant) { return std::make_shared<const Constant>(std::move(constant)); }

}  // namespace pragmanet::onnx_io
