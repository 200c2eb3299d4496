#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// Local response normalisation: y = x (k + alpha / size * the sum of x^2 over `size` channels round
/// x)^-beta.
struct Lrn {
  static constexpr std::string_view kName = "lrn";
  Shape input;
  Index size = 5;  ///< Odd.
  double alpha = 1e-4, beta = 0.75, k = 1;

  Shape output() const { return input; }
  bool operator==(const Lrn&) const = default;

  static Lrn read(const auto& in) {
    in.allow({"size", "alpha", "beta", "k"});
    const Lrn op{in.only_input(), in.number("size", kExtent, 5), in.number("alpha", kNonNegative, 1e-4),
                 in.number("beta", kNonNegative, 0.75), in.number("k", kPositive, 1)};
    in.require(op.size % 2 == 1, "size", "the size must be odd, so that it has a middle");
    return op;
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"five of many channels", {Lrn{{19, 3, 4}, 5, 0.7}}, 2, kQuick},
        {"wider than the channels", {Lrn{{2, 3, 2, 2}, 7, 2, 0.75, 2}}, 3},
        {"far wider than the channels", {Lrn{{3, 9, 11}, 1048575, 1e6}}, 3},
        {"another power", {Lrn{{6, 2, 3}, 3, 1, 0.4}}, 2},
    };
  }
};

namespace loops {

// Every tensor is [pixels][C].

/// `base` has x's shape, and holds what is raised to the power.
template <class T>
void lrn_forward(int device, const Lrn& op, Index samples, const T* x, T* y, T* base) {
  const Index pixels = samples * op.input.pixels(), C = op.input.channels, reach = op.size / 2;
  const T alpha = op.alpha / op.size, beta = op.beta, k = op.k;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, y, base)
  for (Index p = 0; p < pixels; ++p) {
    for (Index c = 0; c < C; ++c) {
      T sum = 0;
      for (Index near = c < reach ? 0 : c - reach; near <= c + reach && near < C; ++near)
        sum += x[p * C + near] * x[p * C + near];
      base[p * C + c] = k + alpha * sum;
      y[p * C + c] = x[p * C + c] * std::exp(-beta * std::log(k + alpha * sum));
    }
  }
}

template <class T>
void lrn_backward(int device, const Lrn& op, Index samples, const T* x, const T* y, const T* base,
                  const T* dy, T* dx, bool add) {
  const Index pixels = samples * op.input.pixels(), C = op.input.channels, reach = op.size / 2;
  const T alpha = op.alpha / op.size, beta = op.beta;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, y, base, dy, dx)
  for (Index p = 0; p < pixels; ++p) {
    for (Index c = 0; c < C; ++c) {
      const Index at = p * C + c;
      T sum = 0;
      for (Index near = c < reach ? 0 : c - reach; near <= c + reach && near < C; ++near) {
        sum += dy[p * C + near] * y[p * C + near] / base[p * C + near];
      }
      dx[at] =
          (add ? dx[at] : 0) + dy[at] * std::exp(-beta * std::log(base[at])) - 2 * alpha * beta * x[at] * sum;
    }
  }
}

template <class T>
class LoopsKernel<T, Lrn> final : public OpKernel<Lrn, Device> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override { return {.state_bytes = bytes_of<T>(request_.slice * op_.input.size())}; }
  void forward(const Call& call) override {
    const Tensors<T> t(call);
    lrn_forward(engine_.id, op_, call.samples, t.x, t.y, array_at<T>(call.state, 0));
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    lrn_backward(engine_.id, op_, call.samples, t.x, t.y, array_at<T>(call.state, 0), t.dy, t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
