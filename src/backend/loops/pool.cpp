// Max pooling. x is [N][H][W][C] and y is [N][P][Q][C], with a K x K window and stride S.
#include "backend/loops/kernels.hpp"

namespace pragmanet::loops {

template <class T>
void pool_forward(int device, const MaxPool& op, Index samples, const T* x, T* y, std::int32_t* winner) {
  const Index C = op.input.channels, H = op.input.height, W = op.input.width;
  const Index P = op.output().height, Q = op.output().width;
  const Index K = op.window.size, S = op.window.stride, pad = op.window.padding;
#pragma omp target teams distribute parallel for collapse(4) device(device) is_device_ptr(x, y, winner)
  for (Index n = 0; n < samples; ++n) {
    for (Index p = 0; p < P; ++p) {
      for (Index q = 0; q < Q; ++q) {
        for (Index c = 0; c < C; ++c) {
          T best = 0;
          Index best_pixel = -1;
          for (Index row = p * S - pad; row < p * S - pad + K; ++row) {
            for (Index column = q * S - pad; column < q * S - pad + K; ++column) {
              if (row < 0 || row >= H || column < 0 || column >= W) continue;
              const T value = x[((n * H + row) * W + column) * C + c];
              if (best_pixel < 0 || value > best || value != value) {
                best = value;
                best_pixel = row * W + column;
              }
            }
          }
          y[((n * P + p) * Q + q) * C + c] = best;
          winner[((n * P + p) * Q + q) * C + c] = static_cast<std::int32_t>(best_pixel);
        }
      }
    }
  }
}

template <class T>
void pool_backward(int device, const MaxPool& op, Index samples, const std::int32_t* winner, const T* dy,
                   T* dx, bool add) {
  const Index C = op.input.channels, H = op.input.height, W = op.input.width;
  const Index P = op.output().height, Q = op.output().width;
  const Index K = op.window.size, S = op.window.stride, pad = op.window.padding;
#pragma omp target teams distribute parallel for collapse(4) device(device) is_device_ptr(winner, dy, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index row = 0; row < H; ++row) {
      for (Index column = 0; column < W; ++column) {
        for (Index c = 0; c < C; ++c) {
          const Index at = ((n * H + row) * W + column) * C + c;
          T sum = add ? dx[at] : 0;
          // Every window (p, q) that covers this pixel.
          for (Index p = (row + pad) / S; p >= 0 && p * S + K > row + pad; --p) {
            for (Index q = (column + pad) / S; q >= 0 && q * S + K > column + pad; --q) {
              const Index window = ((n * P + p) * Q + q) * C + c;
              if (p < P && q < Q && winner[window] == row * W + column) sum += dy[window];
            }
          }
          dx[at] = sum;
        }
      }
    }
  }
}

template void pool_forward(int, const MaxPool&, Index, const float*, float*, std::int32_t*);
template void pool_forward(int, const MaxPool&, Index, const double*, double*, std::int32_t*);
template void pool_backward(int, const MaxPool&, Index, const std::int32_t*, const float*, float*, bool);
template void pool_backward(int, const MaxPool&, Index, const std::int32_t*, const double*, double*, bool);

}  // namespace pragmanet::loops
