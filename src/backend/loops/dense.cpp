// Fully connected layers. x is [N][I], w is [O][I] and y is [N][O].
#include "backend/loops/kernels.hpp"

namespace pragmanet::loops {

template <class T>
void dense_forward(int device, const Dense& op, Index samples, const T* x, const T* w, const T* b, T* y) {
  const Index I = op.input.size(), O = op.outputs;
  const Activation::Kind kind = op.activation.kind;
  const T scale = op.activation.scale;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, w, b, y)
  for (Index n = 0; n < samples; ++n) {
    for (Index o = 0; o < O; ++o) {
      T sum = b ? b[o] : 0;
      for (Index i = 0; i < I; ++i) sum += x[n * I + i] * w[o * I + i];
      y[n * O + o] = activate(kind, scale, sum);
    }
  }
}

template <class T>
void dense_weight_gradient(int device, const Dense& op, Index samples, const T* x, const T* dy, T* dw,
                           bool add) {
  const Index I = op.input.size(), O = op.outputs;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, dy, dw)
  for (Index o = 0; o < O; ++o) {
    for (Index i = 0; i < I; ++i) {
      T sum = add ? dw[o * I + i] : 0;
      for (Index n = 0; n < samples; ++n) sum += dy[n * O + o] * x[n * I + i];
      dw[o * I + i] = sum;
    }
  }
}

template <class T>
void dense_data_gradient(int device, const Dense& op, Index samples, const T* w, const T* dy, T* dx,
                         bool add) {
  const Index I = op.input.size(), O = op.outputs;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(w, dy, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index i = 0; i < I; ++i) {
      T sum = add ? dx[n * I + i] : 0;
      for (Index o = 0; o < O; ++o) sum += dy[n * O + o] * w[o * I + i];
      dx[n * I + i] = sum;
    }
  }
}

template <class T>
void bias_gradient(int device, const Shape& output, Index samples, const T* dy, T* db, bool add) {
  const Index channels = output.channels, pixels = output.pixels();
#pragma omp target teams distribute parallel for device(device) is_device_ptr(dy, db)
  for (Index c = 0; c < channels; ++c) {
    T total = add ? db[c] : 0;
    for (Index n = 0; n < samples; ++n) {
      T sum = 0;
      for (Index p = 0; p < pixels; ++p) sum += dy[(n * pixels + p) * channels + c];
      total += sum;
    }
    db[c] = total;
  }
}

FOR_FLOAT_AND_DOUBLE(dense_forward);
FOR_FLOAT_AND_DOUBLE(dense_weight_gradient);
FOR_FLOAT_AND_DOUBLE(dense_data_gradient);
FOR_FLOAT_AND_DOUBLE(bias_gradient);

}  // namespace pragmanet::loops
