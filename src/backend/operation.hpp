// What a back end can be asked to compute. Tensors are channels-last, and arithmetic is PyTorch's.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <variant>
#include <vector>

#include "backend/activation.hpp"
#include "core/shape.hpp"

namespace pragmanet {

/// Cross-correlation over a zero border, then bias and activation. The channels and the filters are each cut
/// into `groups`, and a filter sees only its own group's channels.
///   parameters  weight [filters][depth][height][width][channels / groups], and any bias [filters]
struct Conv {
  static constexpr std::string_view kName = "conv";
  Shape input;
  Index filters = 1;
  Window window;
  Activation activation;
  bool bias = true;
  Index groups = 1;

  Shape output() const { return window.positions(input, filters); }
  Shape filter() const { return window.shape(input.channels / groups); }
  bool is_depthwise() const { return groups > 1 && groups == input.channels && groups == filters; }
  bool operator==(const Conv&) const = default;
};

/// The border is minus infinity and narrower than the window. A tie goes to the first element; NaN wins.
struct MaxPool {
  static constexpr std::string_view kName = "maxpool";
  Shape input;
  Window window;

  Shape output() const { return window.positions(input, input.channels); }
  bool operator==(const MaxPool&) const = default;
};

struct AveragePool {
  static constexpr std::string_view kName = "avgpool";
  Shape input;
  Window window;
  bool counts_padding = true;  ///< In the divisor. An overhang never counts.

  Shape output() const { return window.positions(input, input.channels); }
  bool operator==(const AveragePool&) const = default;
};

/// A fully connected layer: filters that cover the whole input, then bias and activation.
///   parameters  weight [outputs][input.size()], and any bias [outputs]
struct Dense {
  static constexpr std::string_view kName = "dense";
  Shape input;
  Index outputs = 1;
  Activation activation;
  bool bias = true;

  Shape output() const { return {outputs}; }
  bool operator==(const Dense&) const = default;
};

/// An activation that is a layer of its own.
struct Activate {
  static constexpr std::string_view kName = "activation";
  Shape input;
  Activation activation = Activation::relu;

  Shape output() const { return input; }
  bool operator==(const Activate&) const = default;
};

/// Constant arithmetic: y = scale x + shift, held between two bounds. No gradient passes at a bound.
struct Rescale {
  static constexpr std::string_view kName = "rescale";
  static constexpr float kUnbounded = std::numeric_limits<float>::infinity();
  Shape input;
  std::vector<float> scale, shift;  ///< [channels]
  float least = -kUnbounded, most = kUnbounded;

  Shape output() const { return input; }
  bool operator==(const Rescale&) const = default;
};

/// A border of one value.
struct Pad {
  static constexpr std::string_view kName = "pad";
  Shape input;
  Window window;  ///< Only its padding counts.
  float value = 0;

  Shape output() const { return window.padded(input); }
  bool operator==(const Pad&) const = default;
};

/// Local response normalisation: y = x (k + alpha / size * the sum of x^2 over `size` channels round
/// x)^-beta.
struct Lrn {
  static constexpr std::string_view kName = "lrn";
  Shape input;
  Index size = 5;  ///< Odd.
  double alpha = 1e-4, beta = 0.75, k = 1;

  Shape output() const { return input; }
  bool operator==(const Lrn&) const = default;
};

/// In training, zeroes elements at this rate and scales up the others.
struct Dropout {
  static constexpr std::string_view kName = "dropout";
  Shape input;
  double rate = 0.5;
  Index stream = 0;  ///< Of random numbers: each layer has its own.

  Shape output() const { return input; }
  bool operator==(const Dropout&) const = default;
};

/// Normalises each channel, then scales, shifts, and applies any ReLU. Training uses the mean and variance of
/// the call's samples, unless a channel has only one value; everything else uses the running ones.
///   parameters  scale, shift, running mean, running variance; each [channels]
/// The "gradient" of a running statistic is the one that was used (the variance over m - 1), times the call's
/// share of the batch. Summed over devices like any other, it is what the running one moves towards.
struct BatchNorm {
  static constexpr std::string_view kName = "batchnorm";
  Shape input;
  bool relu = false;
  double epsilon = 1e-5;
  double momentum = 0.1;  ///< The share of the way that a running statistic moves in a step.

  Shape output() const { return input; }
  bool operator==(const BatchNorm&) const = default;
};

/// The sum or the mean of several inputs of one shape, and then any ReLU. In training a mean leaves out each
/// input at `drop_rate`, for a whole step, but keeps at least one.
struct Join {
  static constexpr std::string_view kName = "join";
  Shape input;
  Index count = 2;
  bool relu = false;
  bool mean = false;
  double drop_rate = 0;
  Index stream = 0;

  Shape output() const { return input; }
  bool operator==(const Join&) const = default;
};

/// The product of two inputs, element by element.
struct Multiply {
  static constexpr std::string_view kName = "multiply";
  Shape input;
  bool per_channel = false;  ///< The second has one pixel, which serves all of the first's.

  Shape output() const { return input; }
  bool operator==(const Multiply&) const = default;
};

/// Inputs that differ only in their channels, side by side.
struct Concat {
  static constexpr std::string_view kName = "concat";
  Shape input;                  ///< The first.
  std::vector<Index> channels;  ///< Of each.

  Shape output() const;
  bool operator==(const Concat&) const = default;
};

/// The input has one channel, of whole numbers below `vocabulary`, and no gradient. Each picks a row.
///   parameters  weight [vocabulary][width]
struct Embedding {
  static constexpr std::string_view kName = "embedding";
  Shape input;
  Index vocabulary = 1;
  Index width = 1;

  Shape output() const { return input.with_channels(width); }
  bool operator==(const Embedding&) const = default;
};

/// An LSTM along the input's width, from zeros. Gates lie in PyTorch's order: input, forget, cell, output.
/// Peepholes let the first two see the old cell, and the last the new one.
///   parameters  [4 hidden][channels], [4 hidden][hidden], bias [4 hidden], and any peepholes [3][hidden]
struct Lstm {
  static constexpr std::string_view kName = "lstm";
  Shape input;
  Index hidden = 1;
  bool peepholes = false;
  bool last_only = false;  ///< The output is the last step's alone.

  Shape output() const { return {hidden, 1, last_only ? 1 : input.width}; }
  bool operator==(const Lstm&) const = default;
};

// A loss starts the backward pass, with the gradient of the batch's mean loss.
//   inputs   the network's result, and what it should be
//   outputs  predictions, and each sample's loss

/// Softmax with cross-entropy, against labels. Training spreads `smoothing` of each label over all classes.
struct SoftmaxLoss {
  static constexpr std::string_view kName = "softmax";
  Shape input;
  double smoothing = 0;

  Shape output() const { return input; }
  bool operator==(const SoftmaxLoss&) const = default;
};

/// The mean squared or absolute difference from a target of the same size.
struct DistanceLoss {
  static constexpr std::string_view kName = "distance";
  Shape input;
  bool squared = true;

  Shape output() const { return input; }
  bool operator==(const DistanceLoss&) const = default;
};

using Operation = std::variant<Conv, MaxPool, AveragePool, Dense, Activate, Rescale, Pad, Lrn, Dropout,
                               BatchNorm, Join, Multiply, Concat, Embedding, Lstm, SoftmaxLoss, DistanceLoss>;

/// One sample's worth of an input or output.
struct TensorSpec {
  enum class Type : std::uint8_t {
    real,    ///< float, or double in the oracle
    target,  ///< Likewise, with no gradient.
    token,   ///< Likewise, and a whole number.
    label,   ///< std::int32_t, with no gradient
  };

  Shape shape;
  Type type = Type::real;
};

/// `count` filters of one shape each. A bias is `count` filters of one number.
struct ParameterSpec {
  enum class Role : std::uint8_t {
    conv_weight,
    dense_weight,
    table,
    recurrent,
    bias,
    scale,
    running_mean,
    running_variance
  };

  std::string_view name;  ///< As PyTorch has it, after the layer's.
  Role role = Role::bias;
  Index count = 1;
  Shape filter;

  Index size() const { return count * filter.size(); }
  bool is_statistic() const { return role == Role::running_mean || role == Role::running_variance; }
};

/// Multiplications and additions of matrix products for one sample in one pass, as dense arithmetic counts
/// them.
double flops_per_pass(const Operation& operation);

/// The elements of its largest input, output or parameter.
Index largest_tensor(const Operation& operation, Index samples);

bool is_loss(const Operation& operation);
std::string_view name_of(const Operation& operation);
std::vector<TensorSpec> inputs_of(const Operation& operation);
std::vector<TensorSpec> outputs_of(const Operation& operation);
std::vector<ParameterSpec> parameters_of(const Operation& operation);

}  // namespace pragmanet
