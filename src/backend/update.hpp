// The optimizers, as PyTorch defines them.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

#include "backend/step.hpp"
#include "core/index.hpp"

namespace pragmanet {

enum class Method : std::uint8_t { sgd, nesterov, adam, adamw, adagrad, rmsprop };

constexpr bool keeps_velocity(Method method) {
  return method != Method::adagrad && method != Method::rmsprop;
}
constexpr bool keeps_squares(Method method) { return method != Method::sgd && method != Method::nesterov; }

struct UpdateRule {
  Method method = Method::sgd;
  double momentum = 0.9;  ///< Also Adam's first beta.
  std::optional<double>
      beta2;  ///< How slowly squared gradients are forgotten: by default 0.999, and in RMSProp 0.99.
  double epsilon = 1e-8;
  double clip = std::numeric_limits<double>::infinity();  ///< Of each element of a gradient, before decay.

  bool is_plain_sgd() const { return method == Method::sgd && std::isinf(clip); }
};

/// Elements of the flat parameter buffers that are updated alike.
struct UpdateRange {
  Range elements;
  double decay = 0;
};

/// Flat buffers. One that the method doesn't keep is null.
struct UpdateCall {
  void* weights = nullptr;
  const void* gradients = nullptr;
  void* velocity = nullptr;
  void* squares = nullptr;
  double rate = 0;
  Index count = 1;  ///< Of updates since the state was zero, this one included.
  void* average = nullptr;
};

/// What an update of one range multiplies by.
template <class T>
struct UpdateFactors {
  static UpdateFactors of(const UpdateRule& rule, const UpdateCall& call, double decay) {
    const bool adam = rule.method == Method::adam || rule.method == Method::adamw;
    const bool decoupled = rule.method == Method::adamw, forgets = rule.method != Method::adagrad;
    const double beta2 = rule.beta2.value_or(adam ? 0.999 : 0.99);
    const auto corrected = [&](double beta) { return adam ? 1 - std::pow(beta, call.count) : 1; };
    return {.rate = T(call.rate / corrected(rule.momentum)),
            .clip = T(rule.clip),
            .decay = T(decoupled ? 0 : decay),
            .shrink = T(decoupled ? 1 - call.rate * decay : 1),
            .old_velocity = T(rule.momentum),
            .new_velocity = T(adam ? 1 - rule.momentum : 1),
            .old_square = T(forgets ? beta2 : 1),
            .new_square = T(forgets ? 1 - beta2 : 1),
            .root = T(1 / std::sqrt(corrected(beta2))),
            .epsilon = T(rule.epsilon)};
  }

  /// Element i of the buffers.
  void apply(Method method, Index i, const T* g, T* v, T* s, T* w) const {
    const T raw = g[i], gradient = (raw > clip ? clip : raw < -clip ? -clip : raw) + decay * w[i];
    T step = gradient;
    if (keeps_velocity(method)) step = v[i] = old_velocity * v[i] + new_velocity * gradient;
    if (method == Method::nesterov) step = gradient + old_velocity * step;
    if (keeps_squares(method)) {
      const T square = s[i] = old_square * s[i] + new_square * gradient * gradient;
      step /= std::sqrt(square) * root + epsilon;
    }
    w[i] = shrink * w[i] - rate * step;
  }

  T rate, clip, decay, shrink, old_velocity, new_velocity, old_square, new_square, root, epsilon;
};

/// Follows the rule over the ranges that it was planned for.
using UpdateKernel = StepKernel<UpdateCall>;

}  // namespace pragmanet
