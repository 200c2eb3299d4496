#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

struct AveragePool {
  static constexpr std::string_view kName = "avgpool";
  Shape input;
  Window window;
  bool counts_padding = true;  ///< In the divisor. An overhang never counts.

  Shape output() const { return window.positions(input, input.channels); }
  Kernel::Needs needs() const { return Kernel::kReadsNeither; }
  bool operator==(const AveragePool&) const = default;

  static AveragePool read(const auto& in) {
    in.allow({"size", "stride", "padding", "padding_after", "dilation", "round", "count_padding"});
    return {in.only_input(), in.window(true), in.flag("count_padding", true)};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"padding counts", {AveragePool{{5, 7, 9}, {3, 2, 1}}}, 3, kQuick},
        {"rounding up",
         {AveragePool{{8, 6, 8}, {{}, {3, 2, 1, 1, 1, 1}, {3, 2, 1, 1, 1, 1}}, false}},
         2,
         kQuick},
        {"rounding up, padding counts",
         {AveragePool{{3, 6, 7}, {{}, {3, 2, 1, 1, 1, 1}, {2, 2, 0, 0, 1, 1}}}},
         2},
        {"volume", {AveragePool{{4, 5, 4, 6}, cube({2, 3, 1, 1}), false}}, 2},
        {"dilated", {AveragePool{{5, 9, 8}, {{}, {3, 2, 2, 1, 2}, {2, 1, 1, 1, 3}}, false}}, 2},
        {"the whole image", {AveragePool{{35, 7, 7}, {7, 1, 0}}}, 3},
    };
  }
};

namespace loops {

// x is [N][D][H][W][C] and y is [N][O][P][Q][C], with a window of KD x KH x KW elements, ED, EH and EW apart.

template <class T>
void average_forward(int device, const AveragePool& op, Index samples, const T* x, T* y) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, ED = deep.dilation, front = deep.before;
  const Index KH = down.size, SH = down.stride, EH = down.dilation, top = down.before;
  const Index KW = across.size, SW = across.stride, EW = across.dilation, left = across.before;
  // The divisor counts the elements from `first` to `end` along each axis.
  const Shape padded = op.window.padded(op.input);
  const Index counts = op.counts_padding ? 1 : 0, first_d = -front * counts, first_h = -top * counts,
              first_w = -left * counts;
  const Index end_d = counts ? padded.depth - front : D, end_h = counts ? padded.height - top : H,
              end_w = counts ? padded.width - left : W;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(x, y)
  for (Index n = 0; n < samples; ++n) {
    for (Index o = 0; o < O; ++o) {
      for (Index p = 0; p < P; ++p) {
        for (Index q = 0; q < Q; ++q) {
          for (Index c = 0; c < C; ++c) {
            T sum = 0;
            for (Index plane = o * SD - front; plane < o * SD - front + KD * ED; plane += ED) {
              for (Index row = p * SH - top; row < p * SH - top + KH * EH; row += EH) {
                for (Index column = q * SW - left; column < q * SW - left + KW * EW; column += EW) {
                  if (plane < 0 || plane >= D || row < 0 || row >= H || column < 0 || column >= W) continue;
                  sum += x[(((n * D + plane) * H + row) * W + column) * C + c];
                }
              }
            }
            const Index count = elements_within(o * SD - front, KD, ED, first_d, end_d) *
                                elements_within(p * SH - top, KH, EH, first_h, end_h) *
                                elements_within(q * SW - left, KW, EW, first_w, end_w);
            y[(((n * O + o) * P + p) * Q + q) * C + c] = sum / static_cast<T>(count);
          }
        }
      }
    }
  }
}

template <class T>
void average_backward(int device, const AveragePool& op, Index samples, const T* dy, T* dx, bool add) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, ED = deep.dilation, front = deep.before;
  const Index KH = down.size, SH = down.stride, EH = down.dilation, top = down.before;
  const Index KW = across.size, SW = across.stride, EW = across.dilation, left = across.before;
  // The divisor counts the elements from `first` to `end` along each axis.
  const Shape padded = op.window.padded(op.input);
  const Index counts = op.counts_padding ? 1 : 0, first_d = -front * counts, first_h = -top * counts,
              first_w = -left * counts;
  const Index end_d = counts ? padded.depth - front : D, end_h = counts ? padded.height - top : H,
              end_w = counts ? padded.width - left : W;
  const bool dilated = op.window.is_dilated();
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(dy, dx)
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
                  if (dilated && ((plane + front - o * SD) % ED != 0 || (row + top - p * SH) % EH != 0 ||
                                  (column + left - q * SW) % EW != 0))
                    continue;
                  const Index window = (((n * O + o) * P + p) * Q + q) * C + c;
                  const Index count = elements_within(o * SD - front, KD, ED, first_d, end_d) *
                                      elements_within(p * SH - top, KH, EH, first_h, end_h) *
                                      elements_within(q * SW - left, KW, EW, first_w, end_w);
                  sum += dy[window] / static_cast<T>(count);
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
class LoopsKernel<T, AveragePool> final : public OpKernel<AveragePool, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    average_forward(engine_.id, op_, call.samples, t.x, t.y);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    average_backward(engine_.id, op_, call.samples, t.dy, t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
