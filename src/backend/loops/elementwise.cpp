// ReLU and the SGD update.
#include "backend/loops/kernels.hpp"

namespace pragmanet::loops {

template <class T>
void relu_forward(int device, Index count, const T* x, T* y) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < count; ++i) y[i] = x[i] < 0 ? 0 : x[i];
}

template <class T>
void relu_backward(int device, Index count, const T* y, const T* dy, T* dx, bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(y, dy, dx)
  for (Index i = 0; i < count; ++i) dx[i] = (add ? dx[i] : 0) + (y[i] <= 0 ? 0 : dy[i]);
}

template <class T>
void sgd_update(int device, Index count, T rate, T momentum, T decay, const T* g, T* v, T* w) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(g, v, w)
  for (Index i = 0; i < count; ++i) {
    v[i] = momentum * v[i] + g[i] + decay * w[i];
    w[i] -= rate * v[i];
  }
}

template void relu_forward(int, Index, const float*, float*);
template void relu_forward(int, Index, const double*, double*);
template void relu_backward(int, Index, const float*, const float*, float*, bool);
template void relu_backward(int, Index, const double*, const double*, double*, bool);
template void sgd_update(int, Index, float, float, float, const float*, float*, float*);
template void sgd_update(int, Index, double, double, double, const double*, double*, double*);

}  // namespace pragmanet::loops
