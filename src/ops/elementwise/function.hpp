#pragma once

#include <numbers>

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// A function of one number. A root's gradient at 0 is 0, as that of a length is in PyTorch.
struct Function {
  enum class Kind : std::uint8_t { exp, log, sqrt, reciprocal, abs, erf, softplus, mish, elu };
  static constexpr std::array kTypes{"exp", "log",      "sqrt", "reciprocal", "abs",
                                     "erf", "softplus", "mish", "elu"};
  static constexpr std::array kNodes{"Exp", "Log",      "Sqrt", "Reciprocal", "Abs",
                                     "Erf", "Softplus", "Mish", "Elu"};

  static constexpr std::string_view kName = "function";
  Shape input;
  Kind kind = Kind::exp;

  Shape output() const { return input; }
  Kernel::Needs needs() const { return {.backward_reads_outputs = false}; }
  bool operator==(const Function&) const = default;

  static Function read(const auto& in) {
    in.allow({});
    const auto type = std::ranges::find_if(kTypes, [&](const char* name) { return in.is(name); });
    return {in.only_input(), static_cast<Kind>(type - kTypes.begin())};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    using enum Kind;
    const auto of = [](Kind kind) { return Function{{3, 5, 7}, kind}; };
    return {{"Mish", {of(mish)}, 3, kQuick},
            {"the logarithm of softplus", {of(softplus), of(log)}, 2, kQuick},
            {"of the exponential", {of(exp), of(sqrt), of(reciprocal)}, 2},
            {"of ELU", {of(elu), of(erf), of(abs)}, 2}};
  }
};

namespace loops {

/// Its value, and its derivative.
template <class T>
std::array<T, 2> function_at(Function::Kind kind, T x) {
  using Kind = Function::Kind;
  if (kind == Kind::exp) return {std::exp(x), std::exp(x)};
  if (kind == Kind::log) return {std::log(x), 1 / x};
  if (kind == Kind::sqrt) return {std::sqrt(x), x == 0 ? 0 : 1 / (2 * std::sqrt(x))};
  if (kind == Kind::reciprocal) return {1 / x, -1 / (x * x)};
  if (kind == Kind::abs) return {x < 0 ? -x : x, T(x < 0 ? -1 : x > 0 ? 1 : 0)};
  if (kind == Kind::erf) return {std::erf(x), 2 * std::numbers::inv_sqrtpi_v<T> * std::exp(-x * x)};
  if (kind == Kind::elu) return {x > 0 ? x : std::expm1(x), x > 0 ? 1 : std::exp(x)};
  const T softplus = x > 30 ? x : std::log1p(std::exp(x)), gate = std::tanh(softplus);
  if (kind == Kind::softplus) return {softplus, sigmoid(x)};
  return {x * gate, gate + x * (1 - gate * gate) * sigmoid(x)};
}

/// out = f(x); or, if dy is given, the gradient of x.
template <class T>
void apply_function(int device, Function::Kind kind, Index count, const T* x, const T* dy, T* out, bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, dy, out)
  for (Index i = 0; i < count; ++i) {
    const auto [value, slope] = function_at(kind, x[i]);
    out[i] = (add ? out[i] : 0) + (dy ? dy[i] * slope : value);
  }
}

template <class T>
class LoopsKernel<T, Function> final : public OpKernel<Function, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    apply_function<T>(engine_.id, op_.kind, outputs(call), t.x, nullptr, t.y, false);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    apply_function<T>(engine_.id, op_.kind, outputs(call), t.x, t.dy, t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
