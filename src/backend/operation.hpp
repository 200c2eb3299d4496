// What a back end can be asked to compute. Tensors are channels-last, and arithmetic is PyTorch's.
#pragma once

#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "core/shape.hpp"

namespace pragmanet {

enum class Activation : std::uint8_t { none, relu };

/// Cross-correlation over a zero border, then bias and activation.
///   parameters  weight [filters][size][size][channels], bias [filters]
struct Conv {
  static constexpr std::string_view kName = "conv";
  Shape input;
  Index filters = 1;
  Window window;
  Activation activation = Activation::none;

  Shape output() const { return {filters, window.positions(input.height), window.positions(input.width)}; }
  Shape filter() const { return {input.channels, window.size, window.size}; }
};

/// The border is minus infinity and narrower than the window. A tie goes to the first element; NaN wins.
struct MaxPool {
  static constexpr std::string_view kName = "maxpool";
  Shape input;
  Window window;

  Shape output() const {
    return {input.channels, window.positions(input.height), window.positions(input.width)};
  }
};

/// A fully connected layer: filters that cover the whole input, then bias and activation.
///   parameters  weight [outputs][input.size()], bias [outputs]
struct Dense {
  static constexpr std::string_view kName = "dense";
  Shape input;
  Index outputs = 1;
  Activation activation = Activation::none;

  Shape output() const { return {outputs}; }
};

struct Relu {
  static constexpr std::string_view kName = "relu";
  Shape input;

  Shape output() const { return input; }
};

/// Softmax with cross-entropy. It starts the backward pass, with the gradient of the batch's mean loss.
///   inputs   scores, labels
///   outputs  probabilities, each sample's loss
struct SoftmaxLoss {
  static constexpr std::string_view kName = "softmax";
  Shape input;

  Shape output() const { return input; }
};

using Operation = std::variant<Conv, MaxPool, Dense, Relu, SoftmaxLoss>;

/// One sample's worth of an input or output.
struct TensorSpec {
  enum class Type : std::uint8_t {
    real,   ///< float, or double in the oracle
    label,  ///< std::int32_t, with no gradient
  };

  Shape shape;
  Type type = Type::real;
};

/// `count` filters of one shape each. A bias is `count` filters of one number.
struct ParameterSpec {
  enum class Role : std::uint8_t { conv_weight, dense_weight, bias };

  Role role = Role::bias;
  Index count = 1;
  Shape filter;

  Index size() const { return count * filter.size(); }
};

/// Multiplications and additions for one sample in one pass, as dense arithmetic counts them.
double flops_per_pass(const Operation& operation);

/// The elements of its largest input, output or parameter.
Index largest_tensor(const Operation& operation, Index samples);

std::string_view name_of(const Operation& operation);
std::vector<TensorSpec> inputs_of(const Operation& operation);
std::vector<TensorSpec> outputs_of(const Operation& operation);
std::vector<ParameterSpec> parameters_of(const Operation& operation);

}  // namespace pragmanet
