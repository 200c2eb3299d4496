#pragma once

#include "ops/elementwise/activate.hpp"

namespace pragmanet {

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
  bool keeps_integers() const { return activation.keeps_integers(); }
  double flops() const { return 2.0 * outputs * input.size(); }
  std::vector<ParameterSpec> parameters() const {
    return filters_and_bias(ParameterSpec::Role::dense_weight, outputs, input, bias);
  }

  static Dense read(const auto& in) {
    in.allow({"outputs", "bias", "activation", "slope", "scale"});
    return {in.only_input(), in.width("outputs"), in.activation(), in.flag("bias", true)};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"sigmoid, no bias", {Dense{{21}, 9, kSigmoid, kNoBias}}, 5, kQuick},
        {"leaky, long sum", {Dense{{1300}, 7, kLeaky}}, 3},
        {"odd sizes", {Dense{{3, 5, 7}, 19, kRelu}}, 7, kQuick},
        {"no activation", {Dense{{84}, 10, kNone}}, 13, kQuick},
        {"more than a tile each way", {Dense{{136}, 136, kNone}}, 130, kQuick},
        {"long sum of inputs", {Dense{{3100}, 5, kRelu}}, 2, kQuick},
        {"zeros to skip", {Dense{{257}, 49, kRelu}}, 50, kQuick},
        {"zeros to skip, in two layers", {Dense{{5}, 71, kRelu}, Dense{{71}, 259, kRelu}}, 261},
        {"one number", {Dense{{1}, 1, kNone}}, 1},
        {"long inputs", {Dense{{2051}, 37, kRelu}}, 5},
        {"many outputs", {Dense{{36}, 1100, kRelu}}, 14},
        {"many samples", {Dense{{20}, 12, kRelu}}, 1101},
        {"several blocks each way", {Dense{{388}, 132, kRelu}}, 269},
    };
  }
};

namespace loops {

// x is [N][I], w is [O][I] and y is [N][O].

template <class T>
void dense_forward(int device, const Dense& op, Index samples, const T* x, const T* w, const T* b, T* y) {
  const Index I = op.input.size(), O = op.outputs;
  const Activation::Kind kind = op.activation.kind;
  const T scale = op.activation.scale;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, w, b, y)
  for (Index n = 0; n < samples; ++n) {
    for (Index o = 0; o < O; ++o) {
      T sum = b ? b[o] : 0;
      for (Index i = 0; i < I; ++i) sum += x[n * I + i] * w[o * I + i];
      y[n * O + o] = activate(kind, scale, sum);
    }
  }
}

template <class T>
void dense_weight_gradient(int device, const Dense& op, Index samples, const T* x, const T* dy, T* dw,
                           bool add) {
  const Index I = op.input.size(), O = op.outputs;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, dy, dw)
  for (Index o = 0; o < O; ++o) {
    for (Index i = 0; i < I; ++i) {
      T sum = add ? dw[o * I + i] : 0;
      for (Index n = 0; n < samples; ++n) sum += dy[n * O + o] * x[n * I + i];
      dw[o * I + i] = sum;
    }
  }
}

template <class T>
void dense_data_gradient(int device, const Dense& op, Index samples, const T* w, const T* dy, T* dx,
                         bool add) {
  const Index I = op.input.size(), O = op.outputs;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(w, dy, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index i = 0; i < I; ++i) {
      T sum = add ? dx[n * I + i] : 0;
      for (Index o = 0; o < O; ++o) sum += dy[n * O + o] * w[o * I + i];
      dx[n * I + i] = sum;
    }
  }
}

/// db [channels] is the sum of dy [samples][pixels][channels].
template <class T>
void bias_gradient(int device, const Shape& output, Index samples, const T* dy, T* db, bool add) {
  const Index channels = output.channels, pixels = output.pixels();
#pragma omp target teams distribute parallel for device(device) is_device_ptr(dy, db)
  for (Index c = 0; c < channels; ++c) {
    T total = add ? db[c] : 0;
    for (Index n = 0; n < samples; ++n) {
      T sum = 0;
      for (Index p = 0; p < pixels; ++p) sum += dy[(n * pixels + p) * channels + c];
      total += sum;
    }
    db[c] = total;
  }
}

template <class T>
class LoopsKernel<T, Dense> final : public OpKernel<Dense, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    dense_forward(engine_.id, op_, call.samples, t.x, t.w, t.b, t.y);
  }
  void begin_backward(const Call& call) override {
    to_activation_input<T>(engine_.id, op_.activation, outputs(call), call);
  }
  void weight_gradient(const Call& call) override {
    const Tensors<T> t(call);
    dense_weight_gradient(engine_.id, op_, call.samples, t.x, t.dy, t.dw, !call.first_slice);
    if (op_.bias) bias_gradient(engine_.id, op_.output(), call.samples, t.dy, t.db, !call.first_slice);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    dense_data_gradient(engine_.id, op_, call.samples, t.w, t.dy, t.dx, add_);
  }
};

SHARED_LOOPS(bias_gradient);

}  // namespace loops
}  // namespace pragmanet
