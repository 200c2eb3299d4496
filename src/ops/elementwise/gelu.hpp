#pragma once

#include <numbers>

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// y = x P(x), where P is the normal distribution function, or its usual approximation by tanh.
struct Gelu {
  static constexpr std::string_view kName = "gelu";
  Shape input;
  bool by_tanh = false;

  Shape output() const { return input; }
  Kernel::Needs needs() const { return {.backward_reads_outputs = false}; }
  bool operator==(const Gelu&) const = default;

  static Gelu read(const auto& in) {
    in.allow({"approximate"});
    return {in.only_input(), in.flag("approximate", false, "none", "tanh")};
  }

  static constexpr const char* kOnnx = "Gelu";
  static constexpr Index kOnnxOpset = 20;
  std::vector<std::pair<std::string, std::string>> onnx_attributes() const {
    return {{"approximate", by_tanh ? "tanh" : "none"}};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {{"exact", {Gelu{{3, 5, 7}}}, 3, kQuick}, {"by tanh", {Gelu{{37}, true}}, 4, kQuick}};
  }
};

namespace loops {

/// P(x), and its derivative. Both forms keep their digits far below zero.
template <class T>
std::array<T, 2> normal_distribution(bool by_tanh, T x) {
  constexpr T kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2, kCubic = 0.044715;
  if (!by_tanh) return {std::erfc(-x / std::numbers::sqrt2_v<T>) / 2, kPeak * std::exp(-x * x / 2)};
  const T p = sigmoid(4 * kPeak * x * (1 + kCubic * x * x));
  return {p, p * (1 - p) * 4 * kPeak * (1 + 3 * kCubic * x * x)};
}

template <class T>
void gelu_forward(int device, bool by_tanh, Index count, const T* x, T* y) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < count; ++i) y[i] = x[i] * normal_distribution(by_tanh, x[i])[0];
}

template <class T>
void gelu_backward(int device, bool by_tanh, Index count, const T* x, const T* dy, T* dx, bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, dy, dx)
  for (Index i = 0; i < count; ++i) {
    const auto [p, slope] = normal_distribution(by_tanh, x[i]);
    dx[i] = (add ? dx[i] : 0) + dy[i] * (p + x[i] * slope);
  }
}

template <class T>
class LoopsKernel<T, Gelu> final : public OpKernel<Gelu, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    gelu_forward(engine_.id, op_.by_tanh, outputs(call), t.x, t.y);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    gelu_backward(engine_.id, op_.by_tanh, outputs(call), t.x, t.dy, t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
