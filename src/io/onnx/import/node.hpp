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
  const Path& folder;
  Index opset;
  Index batch;   ///< The file's, or a stand-in where it is free. It serves only arithmetic on shapes.
  bool is_last;  ///< Its output is the model's, and nothing else reads it.

  const std::string& type() const { return proto.op_type(); }

  Index input_count() const { return proto.input_size(); }
  bool has_input(Index i) const { return i < input_count() && !proto.input(i).empty(); }
  bool is_constant(Index i) const { return !std::holds_alternative<Signal>(input(i)); }
  const Known& input(Index i) const;
  const Signal& signal(Index i) const;
  const Constant& constant(Index i) const;
  const Constant& reals(Index i) const;
  const std::vector<Index>& integers(Index i) const;
  Weights weights(Index i) const;

  /// Of a constant, or of a signal with the batch in front.
  Extents extents(Index i) const;

  bool has(const std::string& attribute) const;
  Index integer(const std::string& attribute, std::optional<Index> otherwise = {}) const;
  float real(const std::string& attribute, float otherwise) const;
  std::string text(const std::string& attribute, const std::string& otherwise) const;
  std::vector<Index> list(const std::string& attribute, std::vector<Index> otherwise = {}) const;
  Constant tensor(const std::string& attribute) const;

  // For what was an attribute in early opsets, and became input i.
  std::vector<Index> list(const std::string& attribute, Index i) const;
  float real(const std::string& attribute, Index i, float otherwise) const;
};

/// Counted from the front, where a negative one counts from the back.
Index axis_in(Index rank, Index axis);

/// How a type of node is imported. A node with any other attribute is refused, so none is ever ignored.
struct Operator {
  Known (*convert)(const Node&, Description&);
  std::vector<std::string> attributes;
};

using Operators = std::map<std::string, Operator>;

Operators layer_operators();
Operators arithmetic_operators();
Operators shape_operators();

inline Known known(Constant constant) { return std::make_shared<const Constant>(std::move(constant)); }

/// Add, Sub, Mul or Div of two constants.
Known fold_arithmetic(const Node& node);
Known fold_concat(const Node& node);

}  // namespace pragmanet::onnx_io
