#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// The product of two inputs, element by element.
struct Multiply {
  static constexpr std::string_view kName = "multiply";
  Shape input;
  bool per_channel = false;  ///< The second has one pixel, which serves all of the first's.

  Shape output() const { return input; }
  Kernel::Needs needs() const { return {.backward_reads_outputs = false}; }
  bool operator==(const Multiply&) const = default;
  bool keeps_integers() const { return true; }
  std::vector<TensorSpec> inputs() const { return {{input}, {per_channel ? Shape{input.channels} : input}}; }

  static Multiply read(const auto& in) {
    in.allow({});
    in.require(in.inputs.size() == 2, "from", "a product has two inputs, such as 'from: [a, b]'");
    const Shape& first = in.inputs.front().shape;
    const bool per_channel = first.pixels() > 1 && in.inputs.back().shape == Shape{first.channels};
    return {per_channel ? first : in.branches(false), per_channel};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"same shapes", {Multiply{{3, 5, 7}}}, 3, kQuick},
        {"a factor for each channel", {Multiply{{19, 4, 3}, true}}, 3, kQuick},
    };
  }
};

namespace loops {

// x is [groups][P][C] and its factors are [groups][C]: a group is a sample, or else a pixel.

/// y = x * factors, which is also the gradient of x if x is dy.
template <class T>
void multiply(int device, const Multiply& op, Index samples, const T* x, const T* factors, T* y, bool add) {
  const Index P = op.per_channel ? op.input.pixels() : 1, groups = samples * op.input.pixels() / P,
              C = op.input.channels;
#pragma omp target teams distribute parallel for collapse(3) device(device) is_device_ptr(x, factors, y)
  for (Index g = 0; g < groups; ++g) {
    for (Index p = 0; p < P; ++p) {
      for (Index c = 0; c < C; ++c) {
        const Index i = (g * P + p) * C + c;
        y[i] = (add ? y[i] : 0) + x[i] * factors[g * C + c];
      }
    }
  }
}

template <class T>
void factors_gradient(int device, const Multiply& op, Index samples, const T* x, const T* dy, T* d_factors,
                      bool add) {
  const Index P = op.per_channel ? op.input.pixels() : 1, groups = samples * op.input.pixels() / P,
              C = op.input.channels;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, dy, d_factors)
  for (Index g = 0; g < groups; ++g) {
    for (Index c = 0; c < C; ++c) {
      T sum = add ? d_factors[g * C + c] : 0;
      for (Index p = 0; p < P; ++p) sum += x[(g * P + p) * C + c] * dy[(g * P + p) * C + c];
      d_factors[g * C + c] = sum;
    }
  }
}

template <class T>
class LoopsKernel<T, Multiply> final : public OpKernel<Multiply, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    multiply(engine_.id, op_, call.samples, Tensors<T>(call).x, call.input<T>(1), Tensors<T>(call).y, false);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    if (request_.input_gradient != Write::skip)
      multiply(engine_.id, op_, call.samples, t.dy, call.input<T>(1), t.dx, add_);
    if (request_.gradient_of(1) == Write::skip) return;
    factors_gradient(engine_.id, op_, call.samples, t.x, t.dy, call.input_gradient<T>(1),
                     request_.gradient_of(1) == Write::add);
  }
};

}  // namespace loops
}  // namespace pragmanet
