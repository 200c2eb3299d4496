#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// A border of one value.
struct Pad {
  static constexpr std::string_view kName = "pad";
  Shape input;
  Window window;  ///< Only its padding counts.
  float value = 0;

  Shape output() const { return window.padded(input); }
  Kernel::Needs needs() const { return Kernel::kReadsNeither; }
  bool operator==(const Pad&) const = default;
  bool keeps_integers() const { return true; }

  static Pad read(const auto& in) {
    in.allow({"padding", "padding_after", "value"});
    return {in.only_input(), in.border(), static_cast<float>(in.number("value", kFloat, 0))};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"lopsided", {Pad{{3, 4, 5}, {{}, {1, 1, 2, 0}, {1, 1, 1, 3}}, 1.5}}, 3, kQuick},
        {"volume", {Pad{{2, 3, 2, 4}, cube({1, 1, 1, 2})}}, 2},
    };
  }
};

namespace loops {

// x is [N][D][H][W][C] and y is [N][O][P][Q][C].

template <class T>
void pad_forward(int device, const Pad& op, Index samples, const T* x, T* y) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const Index front = op.window.depth.before, top = op.window.height.before, left = op.window.width.before;
  const T value = op.value;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(x, y)
  for (Index n = 0; n < samples; ++n) {
    for (Index plane = -front; plane < O - front; ++plane) {
      for (Index row = -top; row < P - top; ++row) {
        for (Index column = -left; column < Q - left; ++column) {
          for (Index c = 0; c < C; ++c) {
            const bool inside = plane >= 0 && plane < D && row >= 0 && row < H && column >= 0 && column < W;
            y[(((n * O + plane + front) * P + row + top) * Q + column + left) * C + c] =
                inside ? x[(((n * D + plane) * H + row) * W + column) * C + c] : value;
          }
        }
      }
    }
  }
}

template <class T>
void pad_backward(int device, const Pad& op, Index samples, const T* dy, T* dx, bool add) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const Index front = op.window.depth.before, top = op.window.height.before, left = op.window.width.before;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(dy, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index plane = 0; plane < D; ++plane) {
      for (Index row = 0; row < H; ++row) {
        for (Index column = 0; column < W; ++column) {
          for (Index c = 0; c < C; ++c) {
            const Index at = (((n * D + plane) * H + row) * W + column) * C + c;
            dx[at] = (add ? dx[at] : 0) +
                     dy[(((n * O + plane + front) * P + row + top) * Q + column + left) * C + c];
          }
        }
      }
    }
  }
}

template <class T>
class LoopsKernel<T, Pad> final : public OpKernel<Pad, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    pad_forward(engine_.id, op_, call.samples, Tensors<T>(call).x, Tensors<T>(call).y);
  }
  void data_gradient(const Call& call) override {
    pad_backward(engine_.id, op_, call.samples, Tensors<T>(call).dy, Tensors<T>(call).dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
