// Pooling. x is [N][D][H][W][C] and y is [N][O][P][Q][C], with a window of KD x KH x KW.
#include "backend/loops/kernels.hpp"

namespace pragmanet::loops {

template <class T>
void pool_forward(int device, const MaxPool& op, Index samples, const T* x, T* y, std::int32_t* winner) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, front = deep.before;
  const Index KH = down.size, SH = down.stride, top = down.before;
  const Index KW = across.size, SW = across.stride, left = across.before;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(x, y, winner)
  for (Index n = 0; n < samples; ++n) {
    for (Index o = 0; o < O; ++o) {
      for (Index p = 0; p < P; ++p) {
        for (Index q = 0; q < Q; ++q) {
          for (Index c = 0; c < C; ++c) {
            T best = 0;
            Index best_pixel = -1;
            for (Index plane = o * SD - front; plane < o * SD - front + KD; ++plane) {
              for (Index row = p * SH - top; row < p * SH - top + KH; ++row) {
                for (Index column = q * SW - left; column < q * SW - left + KW; ++column) {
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
            winner[at] = static_cast<std::int32_t>(best_pixel);
          }
        }
      }
    }
  }
}

template <class T>
void pool_backward(int device, const MaxPool& op, Index samples, const std::int32_t* winner, const T* dy,
                   T* dx, bool add) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, front = deep.before;
  const Index KH = down.size, SH = down.stride, top = down.before;
  const Index KW = across.size, SW = across.stride, left = across.before;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(winner, dy, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index plane = 0; plane < D; ++plane) {
      for (Index row = 0; row < H; ++row) {
        for (Index column = 0; column < W; ++column) {
          for (Index c = 0; c < C; ++c) {
            const Index pixel = (plane * H + row) * W + column, at = (n * D * H * W + pixel) * C + c;
            T sum = add ? dx[at] : 0;
            // Every window (o, p, q) that covers this pixel.
            for (Index o = (plane + front) / SD; o >= 0 && o * SD + KD > plane + front; --o) {
              for (Index p = (row + top) / SH; p >= 0 && p * SH + KH > row + top; --p) {
                for (Index q = (column + left) / SW; q >= 0 && q * SW + KW > column + left; --q) {
                  if (o >= O || p >= P || q >= Q) continue;
                  const Index window = (((n * O + o) * P + p) * Q + q) * C + c;
                  if (winner[window] == pixel) sum += dy[window];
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
void average_forward(int device, const AveragePool& op, Index samples, const T* x, T* y) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, front = deep.before;
  const Index KH = down.size, SH = down.stride, top = down.before;
  const Index KW = across.size, SW = across.stride, left = across.before;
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
            for (Index plane = o * SD - front; plane < o * SD - front + KD; ++plane) {
              for (Index row = p * SH - top; row < p * SH - top + KH; ++row) {
                for (Index column = q * SW - left; column < q * SW - left + KW; ++column) {
                  if (plane < 0 || plane >= D || row < 0 || row >= H || column < 0 || column >= W) continue;
                  sum += x[(((n * D + plane) * H + row) * W + column) * C + c];
                }
              }
            }
            const Index count = elements_within(o * SD - front, KD, first_d, end_d) *
                                elements_within(p * SH - top, KH, first_h, end_h) *
                                elements_within(q * SW - left, KW, first_w, end_w);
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
  const Index KD = deep.size, SD = deep.stride, front = deep.before;
  const Index KH = down.size, SH = down.stride, top = down.before;
  const Index KW = across.size, SW = across.stride, left = across.before;
  // The divisor counts the elements from `first` to `end` along each axis.
  const Shape padded = op.window.padded(op.input);
  const Index counts = op.counts_padding ? 1 : 0, first_d = -front * counts, first_h = -top * counts,
              first_w = -left * counts;
  const Index end_d = counts ? padded.depth - front : D, end_h = counts ? padded.height - top : H,
              end_w = counts ? padded.width - left : W;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(dy, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index plane = 0; plane < D; ++plane) {
      for (Index row = 0; row < H; ++row) {
        for (Index column = 0; column < W; ++column) {
          for (Index c = 0; c < C; ++c) {
            const Index pixel = (plane * H + row) * W + column, at = (n * D * H * W + pixel) * C + c;
            T sum = add ? dx[at] : 0;
            // Every window (o, p, q) that covers this pixel.
            for (Index o = (plane + front) / SD; o >= 0 && o * SD + KD > plane + front; --o) {
              for (Index p = (row + top) / SH; p >= 0 && p * SH + KH > row + top; --p) {
                for (Index q = (column + left) / SW; q >= 0 && q * SW + KW > column + left; --q) {
                  if (o >= O || p >= P || q >= Q) continue;
                  const Index window = (((n * O + o) * P + p) * Q + q) * C + c;
                  const Index count = elements_within(o * SD - front, KD, first_d, end_d) *
                                      elements_within(p * SH - top, KH, first_h, end_h) *
                                      elements_within(q * SW - left, KW, first_w, end_w);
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

FOR_FLOAT_AND_DOUBLE(pool_forward);
FOR_FLOAT_AND_DOUBLE(pool_backward);
FOR_FLOAT_AND_DOUBLE(average_forward);
FOR_FLOAT_AND_DOUBLE(average_backward);

}  // namespace pragmanet::loops
