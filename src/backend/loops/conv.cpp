// Convolution. x is [N][H][W][C], w is [F][K][K][C] and y is [N][P][Q][F], with stride S.
// Sizes are copied to scalars, which travel as kernel arguments; a struct would be mapped at every launch.
#include "backend/loops/kernels.hpp"

namespace pragmanet::loops {

template <class T>
void conv_forward(int device, const Conv& op, Index samples, const T* x, const T* w, const T* b, T* y) {
  const Index C = op.input.channels, H = op.input.height, W = op.input.width;
  const Index F = op.filters, P = op.output().height, Q = op.output().width;
  const Index K = op.window.size, S = op.window.stride, pad = op.window.padding;
  const bool relu = op.activation == Activation::relu;
#pragma omp target teams distribute parallel for collapse(4) device(device) is_device_ptr(x, w, b, y)
  for (Index n = 0; n < samples; ++n) {
    for (Index p = 0; p < P; ++p) {
      for (Index q = 0; q < Q; ++q) {
        for (Index f = 0; f < F; ++f) {
          T sum = b[f];
          for (Index i = 0; i < K; ++i) {
            for (Index j = 0; j < K; ++j) {
              const Index row = p * S + i - pad, column = q * S + j - pad;
              if (row < 0 || row >= H || column < 0 || column >= W) continue;
              for (Index c = 0; c < C; ++c) {
                sum += x[((n * H + row) * W + column) * C + c] * w[((f * K + i) * K + j) * C + c];
              }
            }
          }
          y[((n * P + p) * Q + q) * F + f] = relu && sum < 0 ? 0 : sum;
        }
      }
    }
  }
}

template <class T>
void conv_weight_gradient(int device, const Conv& op, Index samples, const T* x, const T* dy, T* dw,
                          bool add) {
  const Index C = op.input.channels, H = op.input.height, W = op.input.width;
  const Index F = op.filters, P = op.output().height, Q = op.output().width;
  const Index K = op.window.size, S = op.window.stride, pad = op.window.padding;
#pragma omp target teams distribute parallel for collapse(4) device(device) is_device_ptr(x, dy, dw)
  for (Index f = 0; f < F; ++f) {
    for (Index i = 0; i < K; ++i) {
      for (Index j = 0; j < K; ++j) {
        for (Index c = 0; c < C; ++c) {
          const Index at = ((f * K + i) * K + j) * C + c;
          T total = add ? dw[at] : 0;
          for (Index n = 0; n < samples; ++n) {
            T sum = 0;  // A sum for each sample: one float would lose the small terms of a large batch.
            for (Index p = 0; p < P; ++p) {
              for (Index q = 0; q < Q; ++q) {
                const Index row = p * S + i - pad, column = q * S + j - pad;
                if (row < 0 || row >= H || column < 0 || column >= W) continue;
                sum += x[((n * H + row) * W + column) * C + c] * dy[((n * P + p) * Q + q) * F + f];
              }
            }
            total += sum;
          }
          dw[at] = total;
        }
      }
    }
  }
}

template <class T>
void conv_data_gradient(int device, const Conv& op, Index samples, const T* w, const T* dy, T* dx, bool add) {
  const Index C = op.input.channels, H = op.input.height, W = op.input.width;
  const Index F = op.filters, P = op.output().height, Q = op.output().width;
  const Index K = op.window.size, S = op.window.stride, pad = op.window.padding;
#pragma omp target teams distribute parallel for collapse(4) device(device) is_device_ptr(w, dy, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index row = 0; row < H; ++row) {
      for (Index column = 0; column < W; ++column) {
        for (Index c = 0; c < C; ++c) {
          const Index at = ((n * H + row) * W + column) * C + c;
          T sum = add ? dx[at] : 0;
          // Window (p, q) covers this pixel with its element (i, j).
          for (Index p = (row + pad) / S, i = (row + pad) % S; p >= 0 && i < K; --p, i += S) {
            for (Index q = (column + pad) / S, j = (column + pad) % S; q >= 0 && j < K; --q, j += S) {
              if (p >= P || q >= Q) continue;
              for (Index f = 0; f < F; ++f) {
                sum += dy[((n * P + p) * Q + q) * F + f] * w[((f * K + i) * K + j) * C + c];
              }
            }
          }
          dx[at] = sum;
        }
      }
    }
  }
}

template void conv_forward(int, const Conv&, Index, const float*, const float*, const float*, float*);
template void conv_forward(int, const Conv&, Index, const double*, const double*, const double*, double*);
template void conv_weight_gradient(int, const Conv&, Index, const float*, const float*, float*, bool);
template void conv_weight_gradient(int, const Conv&, Index, const double*, const double*, double*, bool);
template void conv_data_gradient(int, const Conv&, Index, const float*, const float*, float*, bool);
template void conv_data_gradient(int, const Conv&, Index, const double*, const double*, double*, bool);

}  // namespace pragmanet::loops
