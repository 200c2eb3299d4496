#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// y = x gate(x). The gate of SiLU is the sigmoid; the hard one is x / 6 + 1 / 2, held between 0 and 1.
struct Swish {
  static constexpr std::string_view kName = "swish";
  Shape input;
  bool hard = false;

  Shape output() const { return input; }
  Kernel::Needs needs() const { return {.backward_reads_outputs = false}; }
  bool operator==(const Swish&) const = default;

  static constexpr std::array kTypes{"silu", "hard_swish"};
  static Swish read(const auto& in) {
    in.allow({});
    return {in.only_input(), in.is("hard_swish")};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {{"SiLU", {Swish{{3, 5, 7}}}, 3, kQuick}, {"hard", {Swish{{37}, true}}, 4, kQuick}};
  }
};

namespace loops {

/// gate(x), and its derivative.
template <class T>
std::array<T, 2> swish_gate(bool hard, T x) {
  if (hard)
    return x <= -3  ? std::array<T, 2>{0, 0}
           : x >= 3 ? std::array<T, 2>{1, 0}
                    : std::array{x / 6 + T(0.5), T(1) / 6};
  const T gate = sigmoid(x);
  return {gate, gate * (1 - gate)};
}

template <class T>
void swish_forward(int device, bool hard, Index count, const T* x, T* y) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < count; ++i) y[i] = x[i] * swish_gate(hard, x[i])[0];
}

template <class T>
void swish_backward(int device, bool hard, Index count, const T* x, const T* dy, T* dx, bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, dy, dx)
  for (Index i = 0; i < count; ++i) {
    const auto [gate, slope] = swish_gate(hard, x[i]);
    dx[i] = (add ? dx[i] : 0) + dy[i] * (gate + x[i] * slope);
  }
}

template <class T>
class LoopsKernel<T, Swish> final : public OpKernel<Swish, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    swish_forward(engine_.id, op_.hard, outputs(call), t.x, t.y);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    swish_backward(engine_.id, op_.hard, outputs(call), t.x, t.dy, t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
