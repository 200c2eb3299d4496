#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// Constant arithmetic: y = scale x + shift, held between two bounds. No gradient passes at a bound.
struct Rescale {
  static constexpr std::string_view kName = "rescale";
  static constexpr float kUnbounded = std::numeric_limits<float>::infinity();
  Shape input;
  std::vector<float> scale, shift;  ///< [channels]
  float least = -kUnbounded, most = kUnbounded;

  Shape output() const { return input; }
  Kernel::Needs needs() const { return {.backward_reads_inputs = false}; }
  bool operator==(const Rescale&) const = default;

  /// Nothing but the bounds.
  static Rescale between(const Shape& input, float least, float most) {
    return {input, std::vector(input.channels, 1.0F), std::vector(input.channels, 0.0F), least, most};
  }

  static Rescale read(const auto& in) {
    in.allow({"scale", "shift", "least", "most"});
    Rescale op{in.only_input(), in.per_channel("scale", 1), in.per_channel("shift", 0)};
    op.least = in.number("least", kFloat, op.least);
    op.most = in.number("most", kFloat, op.most);
    in.require(op.least <= op.most, "least", "the lower bound is above the upper one");
    return op;
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"each channel its own", {Rescale{{3, 5, 7}, {2, -0.5, 1}, {0, 1, -3}}}, 3, kQuick},
        {"bounded", {Rescale{{2, 9, 4}, {1, 4}, {0, 0.5}, -0.25, 0.75}}, 3, kQuick},
    };
  }
};

namespace loops {

/// `scale` and `shift` are the operation's, on the device.
template <class T>
void rescale_forward(int device, const Rescale& op, Index samples, const float* scale, const float* shift,
                     const T* x, T* y) {
  const Index pixels = samples * op.input.pixels(), C = op.input.channels;
  const T least = op.least, most = op.most;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(scale, shift, x, y)
  for (Index p = 0; p < pixels; ++p) {
    for (Index c = 0; c < C; ++c) {
      const T value = scale[c] * x[p * C + c] + shift[c];
      y[p * C + c] = value < least ? least : value > most ? most : value;
    }
  }
}

template <class T>
void rescale_backward(int device, const Rescale& op, Index samples, const float* scale, const T* y,
                      const T* dy, T* dx, bool add) {
  const Index pixels = samples * op.input.pixels(), C = op.input.channels;
  const T least = op.least, most = op.most;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(scale, y, dy, dx)
  for (Index p = 0; p < pixels; ++p) {
    for (Index c = 0; c < C; ++c) {
      const Index i = p * C + c;
      dx[i] = (add ? dx[i] : 0) + (y[i] <= least || y[i] >= most ? 0 : scale[c] * dy[i]);
    }
  }
}

template <class T>
class LoopsKernel<T, Rescale> final : public OpKernel<Rescale, Device> {
 public:
  LoopsKernel(const Device& device, const Rescale& op, const Request& request)
      : OpKernel(device, op, request), scale_(upload(device, op.scale)), shift_(upload(device, op.shift)) {}

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    rescale_forward(engine_.id, op_, call.samples, scale_.data<float>(), shift_.data<float>(), t.x, t.y);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    rescale_backward(engine_.id, op_, call.samples, scale_.data<float>(), t.y, t.dy, t.dx, add_);
  }

 private:
  Buffer scale_, shift_;
};

}  // namespace loops
}  // namespace pragmanet
