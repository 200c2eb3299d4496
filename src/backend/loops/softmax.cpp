// Softmax with cross-entropy. x and y are [samples][classes].
#include <cmath>

#include "backend/loops/kernels.hpp"

namespace pragmanet::loops {

template <class T>
void softmax_forward(int device, Index classes, Index samples, const T* x, const std::int32_t* labels, T* y,
                     T* losses) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, labels, y, losses)
  for (Index n = 0; n < samples; ++n) {
    const T* scores = x + n * classes;
    T top = scores[0];  // Subtracted from every score, so that no exponential overflows.
    for (Index c = 1; c < classes; ++c) top = scores[c] > top ? scores[c] : top;
    T sum = 0;
    for (Index c = 0; c < classes; ++c) sum += std::exp(scores[c] - top);
    for (Index c = 0; c < classes; ++c) y[n * classes + c] = std::exp(scores[c] - top) / sum;
    losses[n] = std::log(sum) - (scores[labels[n]] - top);
  }
}

template <class T>
void softmax_backward(int device, Index classes, Index samples, Index batch, const T* y,
                      const std::int32_t* labels, T* dx, bool add) {
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(y, labels, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index c = 0; c < classes; ++c) {
      const Index at = n * classes + c;
      dx[at] = (add ? dx[at] : 0) + (y[at] - (c == labels[n] ? 1 : 0)) / static_cast<T>(batch);
    }
  }
}

void losses_from_logarithms(int device, Index classes, Index samples, const std::int32_t* labels, float* y,
                            float* losses) {
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(labels, y, losses)
  for (Index n = 0; n < samples; ++n) {
    for (Index c = 0; c < classes; ++c) {
      if (c == labels[n]) losses[n] = -y[n * classes + c];
      y[n * classes + c] = std::exp(y[n * classes + c]);
    }
  }
}

template void softmax_forward(int, Index, Index, const float*, const std::int32_t*, float*, float*);
template void softmax_forward(int, Index, Index, const double*, const std::int32_t*, double*, double*);
template void softmax_backward(int, Index, Index, Index, const float*, const std::int32_t*, float*, bool);
template void softmax_backward(int, Index, Index, Index, const double*, const std::int32_t*, double*, bool);

}  // namespace pragmanet::loops
