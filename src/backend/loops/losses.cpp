// Softmax with cross-entropy, and distances from a target. x and y are [samples][outputs].
#include <cmath>

#include "backend/loops/kernels.hpp"

namespace pragmanet::loops {

template <class T>
void softmax_forward(int device, Index classes, T smoothing, Index samples, const T* x,
                     const std::int32_t* labels, T* y, T* losses) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, labels, y, losses)
  for (Index n = 0; n < samples; ++n) {
    const T* scores = x + n * classes;
    T top = scores[0];  // Subtracted from every score, so that no exponential overflows.
    for (Index c = 1; c < classes; ++c) top = scores[c] > top ? scores[c] : top;
    T sum = 0;
    for (Index c = 0; c < classes; ++c) sum += std::exp(scores[c] - top);
    for (Index c = 0; c < classes; ++c) y[n * classes + c] = std::exp(scores[c] - top) / sum;
    T expected = (1 - smoothing) * (scores[labels[n]] - top);
    for (Index c = 0; c < classes && smoothing > 0; ++c)
      expected += smoothing / static_cast<T>(classes) * (scores[c] - top);
    losses[n] = std::log(sum) - expected;
  }
}

template <class T>
void softmax_backward(int device, Index classes, T smoothing, Index samples, Index batch, const T* y,
                      const std::int32_t* labels, T* dx, bool add) {
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(y, labels, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index c = 0; c < classes; ++c) {
      const Index at = n * classes + c;
      const T wanted = (c == labels[n] ? 1 - smoothing : 0) + smoothing / static_cast<T>(classes);
      dx[at] = (add ? dx[at] : 0) + (y[at] - wanted) / static_cast<T>(batch);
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

template <class T>
void distance_forward(int device, const DistanceLoss& op, Index samples, const T* x, const T* targets, T* y,
                      T* losses) {
  const Index size = op.input.size();
  const bool squared = op.squared;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, targets, y, losses)
  for (Index n = 0; n < samples; ++n) {
    double sum = 0;
    for (Index i = n * size; i < (n + 1) * size; ++i) {
      const T difference = x[i] - targets[i];
      sum += squared ? difference * difference : std::abs(difference);
      y[i] = x[i];
    }
    losses[n] = static_cast<T>(sum / static_cast<double>(size));
  }
}

template <class T>
void distance_backward(int device, const DistanceLoss& op, Index samples, Index batch, const T* x,
                       const T* targets, T* dx, bool add) {
  const Index count = samples * op.input.size();
  const auto terms = static_cast<T>(batch * op.input.size());
  const bool squared = op.squared;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, targets, dx)
  for (Index i = 0; i < count; ++i) {
    const T difference = x[i] - targets[i], sign = difference > 0 ? 1 : difference < 0 ? -1 : 0;
    dx[i] = (add ? dx[i] : 0) + (squared ? 2 * difference : sign) / terms;
  }
}

FOR_FLOAT_AND_DOUBLE(softmax_forward);
FOR_FLOAT_AND_DOUBLE(softmax_backward);
FOR_FLOAT_AND_DOUBLE(distance_forward);
FOR_FLOAT_AND_DOUBLE(distance_backward);

}  // namespace pragmanet::loops
