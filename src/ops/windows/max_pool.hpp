#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// The border is minus infinity and narrower than the window. A tie goes to the first element; NaN wins.
struct MaxPool {
  static constexpr std::string_view kName = "maxpool";
  Shape input;
  Window window;

  Shape output() const { return window.positions(input, input.channels); }
  bool operator==(const MaxPool&) const = default;
  bool keeps_integers() const { return true; }

  static MaxPool read(const auto& in) {
    in.allow({"size", "stride", "padding", "padding_after", "dilation", "round"});
    return {in.only_input(), in.window(true)};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"volume", {MaxPool{{4, 5, 4, 6}, cube({2, 2})}}, 2, kQuick},
        {"rounding up", {MaxPool{{9, 8, 6}, {{}, {3, 2, 0, 0, 1, 1}, {3, 2, 1, 1, 1, 1}}}}, 2, kQuick},
        {"volume, overlapping", {MaxPool{{9, 5, 4, 6}, {{3, 2, 1, 1}, {2, 1}, {3, 3, 2, 2}}}}, 2},
        {"padded", {MaxPool{{19, 7, 9}, {2, 2, 1}}}, 3, kQuick},
        {"overlapping", {MaxPool{{12, 9, 8}, {3, 2, 1}}}, 2, kQuick},
        {"leaves a margin", {MaxPool{{33, 7, 5}, {2, 2, 0}}}, 3},
        {"gaps between windows", {MaxPool{{8, 10, 11}, {2, 3, 0}}}, 2},
        {"stride 1", {MaxPool{{1, 6, 7}, {3, 1, 2}}}, 2},
        {"whole vectors", {MaxPool{{32, 28, 28}, {2, 2, 1}}}, 5},
        {"dilated", {MaxPool{{5, 9, 8}, {{}, {3, 2, 2, 1, 2}, {2, 1, 1, 1, 3}}}}, 2},
        {"large window", {MaxPool{{4, 17, 16}, {16, 1, 0}}}, 2},
        {"window of over 256", {MaxPool{{3, 18, 17}, {17, 1, 0}}}, 2},
    };
  }
};

namespace loops {

// x is [N][D][H][W][C] and y is [N][O][P][Q][C], with a window of KD x KH x KW elements, ED, EH and EW apart.

/// `argmax` has y's shape, and holds the pixel of x that each maximum came from.
template <class T>
void pool_forward(int device, const MaxPool& op, Index samples, const T* x, T* y, std::int32_t* argmax) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, ED = deep.dilation, front = deep.before;
  const Index KH = down.size, SH = down.stride, EH = down.dilation, top = down.before;
  const Index KW = across.size, SW = across.stride, EW = across.dilation, left = across.before;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(x, y, argmax)
  for (Index n = 0; n < samples; ++n) {
    for (Index o = 0; o < O; ++o) {
      for (Index p = 0; p < P; ++p) {
        for (Index q = 0; q < Q; ++q) {
          for (Index c = 0; c < C; ++c) {
            T best = 0;
            Index best_pixel = -1;
            for (Index plane = o * SD - front; plane < o * SD - front + KD * ED; plane += ED) {
              for (Index row = p * SH - top; row < p * SH - top + KH * EH; row += EH) {
                for (Index column = q * SW - left; column < q * SW - left + KW * EW; column += EW) {
                  if (plane < 0 || plane >= D || row < 0 || row >= H || column < 0 || column >= W) continue;
                  const Index pixel = (plane * H + row) * W + column;
                  const T value = x[(n * D * H * W + pixel) * C + c];
                  if (best_pixel < 0 || value > best || value != value) {
                    best = value;
                    best_pixel = pixel;
                  }
                }
              }
            }
            const Index at = (((n * O + o) * P + p) * Q + q) * C + c;
            y[at] = best;
            argmax[at] = static_cast<std::int32_t>(best_pixel);
          }
        }
      }
    }
  }
}

template <class T>
void pool_backward(int device, const MaxPool& op, Index samples, const std::int32_t* argmax, const T* dy,
                   T* dx, bool add) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, ED = deep.dilation, front = deep.before;
  const Index KH = down.size, SH = down.stride, EH = down.dilation, top = down.before;
  const Index KW = across.size, SW = across.stride, EW = across.dilation, left = across.before;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(argmax, dy, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index plane = 0; plane < D; ++plane) {
      for (Index row = 0; row < H; ++row) {
        for (Index column = 0; column < W; ++column) {
          for (Index c = 0; c < C; ++c) {
            const Index pixel = (plane * H + row) * W + column, at = (n * D * H * W + pixel) * C + c;
            T sum = add ? dx[at] : 0;
            // Every window (o, p, q) that covers this pixel.
            for (Index o = (plane + front) / SD; o >= 0 && o * SD + KD * ED > plane + front; --o) {
              for (Index p = (row + top) / SH; p >= 0 && p * SH + KH * EH > row + top; --p) {
                for (Index q = (column + left) / SW; q >= 0 && q * SW + KW * EW > column + left; --q) {
                  if (o >= O || p >= P || q >= Q) continue;
                  const Index window = (((n * O + o) * P + p) * Q + q) * C + c;
                  if (argmax[window] == pixel) sum += dy[window];
                }
              }
            }
            dx[at] = sum;
          }
        }
      }
    }
  }
}

template <class T>
class LoopsKernel<T, MaxPool> final : public OpKernel<MaxPool, Device> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override {
    return kReadsNeither.with_state(bytes_of<std::int32_t>(request_.slice * op_.output().size()));
  }
  void forward(const Call& call) override {
    const Tensors<T> t(call);
    pool_forward(engine_.id, op_, call.samples, t.x, t.y, array_at<std::int32_t>(call.state, 0));
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    pool_backward(engine_.id, op_, call.samples, array_at<std::int32_t>(call.state, 0), t.dy, t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
