// What an operation's file is written with. operation.hpp lists what such a file holds.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <numeric>

#include "core/shape.hpp"
#include "core/spec/bounds.hpp"
#include "device/memory.hpp"
#include "ops/activation.hpp"
#include "ops/kernel.hpp"

/// Only the back end `loops` is compiled for devices. So a loop nest that others call too must be marked
/// with this, and listed in backend/loops/operations.cpp.
// NOLINTNEXTLINE(bugprone-macro-parentheses): a template's name can't have them.
#define SHARED_LOOPS(function) extern template decltype(function<float>) function<float>

namespace pragmanet {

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
    running_variance,
    free,
    constant
  };

  std::string_view name;  ///< As PyTorch has it, after the layer's.
  Role role = Role::bias;
  Index count = 1;
  Shape filter;
  std::vector<Index> extents;  ///< Of one that is free or constant.

  Index size() const { return count * filter.size(); }
  bool is_statistic() const { return role == Role::running_mean || role == Role::running_variance; }
  bool is_trained() const { return !is_statistic() && role != Role::constant; }
};

inline std::vector<ParameterSpec> filters_and_bias(ParameterSpec::Role role, Index count, const Shape& filter,
                                                   bool bias) {
  std::vector<ParameterSpec> specs{{"weight", role, count, filter}};
  if (bias) specs.push_back({"bias", ParameterSpec::Role::bias, count});
  return specs;
}

/// The choices of a key, where the words lie in the order of an enumeration.
template <class Enum>
std::map<std::string, Enum> numbered(const auto& words) {
  std::map<std::string, Enum> choices;
  for (std::size_t i = 0; i < words.size(); ++i) choices[words[i]] = static_cast<Enum>(i);
  return choices;
}

/// The kernel of one operation, on any back end. Its `Engine` is what it runs on: a device, or some tiles.
template <class Op, class Engine>
class OpKernel : public Kernel {
 public:
  OpKernel(const Engine& engine, Op op, Request request)
      : engine_(engine), op_(std::move(op)), request_(std::move(request)) {}

  Needs needs() const override {
    if constexpr (requires { op_.needs(); }) return op_.needs();
    return {};
  }

 protected:
  Index outputs(const Call& call) const { return call.samples * op_.output().size(); }

  Engine engine_;
  Op op_;
  Request request_;
  bool add_ = request_.input_gradient == Write::add;
};

namespace loops {

/// Calls the plain loop nests that define the operation, for T = float and double. Their pointers are
/// resident on the device, and each is complete on return. Every output has one owner, so results don't
/// depend on the number of threads. With `add`, a gradient is added to what its buffer holds; without, the
/// buffer isn't read. Sizes are copied to scalars, since a struct would be mapped at every launch.
template <class T, class Op>
class LoopsKernel;

}  // namespace loops

/// Words for the cases of `check`. There, a Shape is channels, height, width, depth. A Window is size,
/// stride, padding; or else a Slide for each of depth, height and width.
namespace for_cases {

inline constexpr Activation kRelu = Activation::relu, kNone = Activation::none,
                            kLeaky{Activation::Kind::leaky_relu, 0.25}, kSigmoid{Activation::Kind::sigmoid},
                            kTanh{Activation::Kind::tanh, 1.2};
inline constexpr bool kNoBias = false, kQuick = true, kSlow = false, kFirstLayer = true, kLaterLayer = false,
                      kInference = true;

constexpr Window cube(const Slide& slide) { return {slide, slide, slide}; }

}  // namespace for_cases
}  // namespace pragmanet
