// Activation functions, for one number. NaN passes through them, so that divergence stays visible.
#pragma once

#include <cmath>
#include <cstdint>

namespace pragmanet {

struct Activation {
  enum class Kind : std::uint8_t { none, relu, leaky_relu, sigmoid, tanh, selu };

  Kind kind = Kind::none;
  float scale = 1;  ///< Leaky ReLU's slope below zero, or the factor after tanh. It is above zero.

  static const Activation none, relu;

  /// Whether small integers stay exact, and a matrix product's epilogue can apply it.
  constexpr bool is_plain() const { return kind == Kind::none || kind == Kind::relu; }
  bool keeps_integers() const {
    return is_plain() || (kind == Kind::leaky_relu && std::fmod(scale, 0.25F) == 0);
  }
  bool operator==(const Activation&) const = default;
};

inline constexpr Activation Activation::none{}, Activation::relu{Kind::relu};

inline constexpr double kSeluScale = 1.0507009873554805, kSeluFloor = -1.7580993408473766;

template <class T>
T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

template <class T>
T activate(Activation::Kind kind, T scale, T x) {
  using Kind = Activation::Kind;
  if (kind == Kind::relu) return x < 0 ? 0 : x;
  if (kind == Kind::leaky_relu) return x < 0 ? scale * x : x;
  if (kind == Kind::sigmoid) return sigmoid(x);
  if (kind == Kind::tanh) return scale * std::tanh(x);
  if (kind == Kind::selu) return x < 0 ? T(kSeluFloor) * (1 - std::exp(x)) : T(kSeluScale) * x;
  return x;
}

/// The gradient of the input, from the output y and its gradient.
template <class T>
T activation_gradient(Activation::Kind kind, T scale, T y, T dy) {
  using Kind = Activation::Kind;
  if (kind == Kind::relu) return y <= 0 ? 0 : dy;
  if (kind == Kind::leaky_relu) return dy * (y <= 0 ? scale : 1);
  if (kind == Kind::sigmoid) return dy * y * (1 - y);
  if (kind == Kind::tanh) return dy * (scale - y * y / scale);
  if (kind == Kind::selu) return dy * (y <= 0 ? y - T(kSeluFloor) : T(kSeluScale));
  return dy;
}

}  // namespace pragmanet
