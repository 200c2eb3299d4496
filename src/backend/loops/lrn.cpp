// Local response normalisation. Every tensor is [pixels][C].
#include "backend/loops/kernels.hpp"

namespace pragmanet::loops {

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

FOR_FLOAT_AND_DOUBLE(lrn_forward);
FOR_FLOAT_AND_DOUBLE(lrn_backward);

}  // namespace pragmanet::loops
