// Convolution. x is [N][D][H][W][C], w is [F][KD][KH][KW][GC] and y is [N][O][P][Q][F]. A group has GC
// channels and GF filters. For an image, D, KD and O are 1.
#include "backend/loops/kernels.hpp"

namespace pragmanet::loops {

template <class T>
void conv_forward(int device, const Conv& op, Index samples, const T* x, const T* w, const T* b, T* y) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, front = deep.before, gap_d = deep.dilation;
  const Index KH = down.size, SH = down.stride, top = down.before, gap_h = down.dilation;
  const Index KW = across.size, SW = across.stride, left = across.before, gap_w = across.dilation;
  const Index F = op.filters, GC = C / op.groups, GF = F / op.groups;
  const Activation::Kind kind = op.activation.kind;
  const T scale = op.activation.scale;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(x, w, b, y)
  for (Index n = 0; n < samples; ++n) {
    for (Index o = 0; o < O; ++o) {
      for (Index p = 0; p < P; ++p) {
        for (Index q = 0; q < Q; ++q) {
          for (Index f = 0; f < F; ++f) {
            T sum = b ? b[f] : 0;
            for (Index k = 0; k < KD; ++k) {
              for (Index i = 0; i < KH; ++i) {
                for (Index j = 0; j < KW; ++j) {
                  const Index plane = o * SD + k * gap_d - front, row = p * SH + i * gap_h - top,
                              column = q * SW + j * gap_w - left;
                  if (plane < 0 || plane >= D || row < 0 || row >= H || column < 0 || column >= W) continue;
                  const T* pixel = x + (((n * D + plane) * H + row) * W + column) * C + f / GF * GC;
                  const T* taps = w + (((f * KD + k) * KH + i) * KW + j) * GC;
                  for (Index c = 0; c < GC; ++c) sum += pixel[c] * taps[c];
                }
              }
            }
            y[(((n * O + o) * P + p) * Q + q) * F + f] = activate(kind, scale, sum);
          }
        }
      }
    }
  }
}

template <class T>
void conv_weight_gradient(int device, const Conv& op, Index samples, const T* x, const T* dy, T* dw,
                          bool add) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, front = deep.before, gap_d = deep.dilation;
  const Index KH = down.size, SH = down.stride, top = down.before, gap_h = down.dilation;
  const Index KW = across.size, SW = across.stride, left = across.before, gap_w = across.dilation;
  const Index F = op.filters, GC = C / op.groups, GF = F / op.groups;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(x, dy, dw)
  for (Index f = 0; f < F; ++f) {
    for (Index k = 0; k < KD; ++k) {
      for (Index i = 0; i < KH; ++i) {
        for (Index j = 0; j < KW; ++j) {
          for (Index c = 0; c < GC; ++c) {
            const Index at = (((f * KD + k) * KH + i) * KW + j) * GC + c, channel = f / GF * GC + c;
            T total = add ? dw[at] : 0;
            for (Index n = 0; n < samples; ++n) {
              for (Index o = 0; o < O; ++o) {
                const Index plane = o * SD + k * gap_d - front;
                if (plane < 0 || plane >= D) continue;
                T sum = 0;  // A sum for each plane: one float would lose the small terms of a large batch.
                for (Index p = 0; p < P; ++p) {
                  for (Index q = 0; q < Q; ++q) {
                    const Index row = p * SH + i * gap_h - top, column = q * SW + j * gap_w - left;
                    if (row < 0 || row >= H || column < 0 || column >= W) continue;
                    sum += x[(((n * D + plane) * H + row) * W + column) * C + channel] *
                           dy[(((n * O + o) * P + p) * Q + q) * F + f];
                  }
                }
                total += sum;
              }
            }
            dw[at] = total;
          }
        }
      }
    }
  }
}

/// The window that covers a pixel, counted from the padding's start, with an element at `offset`; or -1.
constexpr Index covering(Index pixel, Index offset, Index stride, Index positions) {
  const Index start = pixel - offset;
  return start >= 0 && start % stride == 0 && start / stride < positions ? start / stride : -1;
}

template <class T>
void conv_data_gradient(int device, const Conv& op, Index samples, const T* w, const T* dy, T* dx, bool add) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, front = deep.before, gap_d = deep.dilation;
  const Index KH = down.size, SH = down.stride, top = down.before, gap_h = down.dilation;
  const Index KW = across.size, SW = across.stride, left = across.before, gap_w = across.dilation;
  const Index F = op.filters, GC = C / op.groups, GF = F / op.groups;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(w, dy, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index plane = 0; plane < D; ++plane) {
      for (Index row = 0; row < H; ++row) {
        for (Index column = 0; column < W; ++column) {
          for (Index c = 0; c < C; ++c) {
            const Index at = (((n * D + plane) * H + row) * W + column) * C + c, group = c / GC, own = c % GC;
            T sum = add ? dx[at] : 0;
            for (Index k = 0; k < KD; ++k) {
              const Index o = covering(plane + front, k * gap_d, SD, O);
              for (Index i = 0; i < KH && o >= 0; ++i) {
                const Index p = covering(row + top, i * gap_h, SH, P);
                for (Index j = 0; j < KW && p >= 0; ++j) {
                  const Index q = covering(column + left, j * gap_w, SW, Q);
                  for (Index f = group * GF; f < (group + 1) * GF && q >= 0; ++f) {
                    sum += dy[(((n * O + o) * P + p) * Q + q) * F + f] *
                           w[(((f * KD + k) * KH + i) * KW + j) * GC + own];
                  }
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

FOR_FLOAT_AND_DOUBLE(conv_forward);
FOR_FLOAT_AND_DOUBLE(conv_weight_gradient);
FOR_FLOAT_AND_DOUBLE(conv_data_gradient);

}  // namespace pragmanet::loops
