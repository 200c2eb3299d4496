#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// An activation that is a layer of its own.
struct Activate {
  static constexpr std::string_view kName = "activation";
  Shape input;
  Activation activation = Activation::relu;

  Shape output() const { return input; }
  Kernel::Needs needs() const { return {.backward_reads_inputs = false}; }
  bool operator==(const Activate&) const = default;
  bool keeps_integers() const { return activation.keeps_integers(); }

  static constexpr std::array kTypes{"relu", "leaky_relu", "sigmoid", "tanh", "selu"};
  static Activate read(const auto& in) {
    in.allow({"slope", "scale"});
    return {in.only_input(), in.activation("type")};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"odd sizes", {Activate{{3, 5, 7}}}, 3, kQuick},
        {"many elements", {Activate{{33, 17, 19}}}, 5},
        {"leaky", {Activate{{37}, kLeaky}}, 3, kQuick},
        {"sigmoid", {Activate{{37}, kSigmoid}}, 4, kQuick},
        {"scaled tanh", {Activate{{37}, kTanh}}, 3, kQuick},
        {"SELU", {Activate{{37}, {Activation::Kind::selu}}}, 4, kQuick},
    };
  }
};

namespace loops {

/// `y` may be `x`, and `dx` may be `dy`.
template <class T>
void activation_forward(int device, Activation activation, Index count, const T* x, T* y) {
  const Activation::Kind kind = activation.kind;
  const T scale = activation.scale;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < count; ++i) y[i] = activate(kind, scale, x[i]);
}

template <class T>
void activation_backward(int device, Activation activation, Index count, const T* y, const T* dy, T* dx,
                         bool add) {
  const Activation::Kind kind = activation.kind;
  const T scale = activation.scale;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(y, dy, dx)
  for (Index i = 0; i < count; ++i) dx[i] = (add ? dx[i] : 0) + activation_gradient(kind, scale, y[i], dy[i]);
}

SHARED_LOOPS(activation_forward);
SHARED_LOOPS(activation_backward);

/// For a layer that ends in an activation: turns dy, in place, into the gradient before that.
template <class T>
void to_activation_input(int device, Activation activation, Index count, const Call& call) {
  const Tensors<T> t(call);
  if (activation != Activation::none) activation_backward(device, activation, count, t.y, t.dy, t.dy, false);
}

template <class T>
class LoopsKernel<T, Activate> final : public OpKernel<Activate, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    activation_forward(engine_.id, op_.activation, outputs(call), t.x, t.y);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    activation_backward(engine_.id, op_.activation, outputs(call), t.y, t.dy, t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
