// Activations, products, dropout, the parts of a join and a concatenation, and the update.
#include "backend/loops/kernels.hpp"
#include "core/random.hpp"

namespace pragmanet::loops {

template <class T>
void activation_forward(int device, Activation activation, Index count, const T* x, T* y) {
  const Activation::Kind kind = activation.kind;
  const T scale = activation.scale;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < count; ++i) y[i] = activate(kind, scale, x[i]);
}

template <class T>
void activation_backward(int device, Activation activation, Index count, const T* y, const T* dy, T* dx,
                         bool add) {
  const Activation::Kind kind = activation.kind;
  const T scale = activation.scale;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(y, dy, dx)
  for (Index i = 0; i < count; ++i) dx[i] = (add ? dx[i] : 0) + deactivate(kind, scale, y[i], dy[i]);
}

template <class T>
void rescale_forward(int device, const Rescale& op, Index samples, const float* scale, const float* shift,
                     const T* x, T* y) {
  const Index pixels = samples * op.input.pixels(), C = op.input.channels;
  const T least = op.least, most = op.most;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(scale, shift, x, y)
  for (Index p = 0; p < pixels; ++p) {
    for (Index c = 0; c < C; ++c) {
      const T value = scale[c] * x[p * C + c] + shift[c];
      y[p * C + c] = value < least ? least : value > most ? most : value;
    }
  }
}

template <class T>
void rescale_backward(int device, const Rescale& op, Index samples, const float* scale, const T* y,
                      const T* dy, T* dx, bool add) {
  const Index pixels = samples * op.input.pixels(), C = op.input.channels;
  const T least = op.least, most = op.most;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(scale, y, dy, dx)
  for (Index p = 0; p < pixels; ++p) {
    for (Index c = 0; c < C; ++c) {
      const Index i = p * C + c;
      dx[i] = (add ? dx[i] : 0) + (y[i] <= least || y[i] >= most ? 0 : scale[c] * dy[i]);
    }
  }
}

// A product's x is [groups][P][C] and its factors are [groups][C]: a group is a sample, or else a pixel.

template <class T>
void multiply(int device, const Multiply& op, Index samples, const T* x, const T* factors, T* y, bool add) {
  const Index P = op.per_channel ? op.input.pixels() : 1, groups = samples * op.input.pixels() / P,
              C = op.input.channels;
#pragma omp target teams distribute parallel for collapse(3) device(device) is_device_ptr(x, factors, y)
  for (Index g = 0; g < groups; ++g) {
    for (Index p = 0; p < P; ++p) {
      for (Index c = 0; c < C; ++c) {
        const Index i = (g * P + p) * C + c;
        y[i] = (add ? y[i] : 0) + x[i] * factors[g * C + c];
      }
    }
  }
}

template <class T>
void factors_gradient(int device, const Multiply& op, Index samples, const T* x, const T* dy, T* d_factors,
                      bool add) {
  const Index P = op.per_channel ? op.input.pixels() : 1, groups = samples * op.input.pixels() / P,
              C = op.input.channels;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, dy, d_factors)
  for (Index g = 0; g < groups; ++g) {
    for (Index c = 0; c < C; ++c) {
      T sum = add ? d_factors[g * C + c] : 0;
      for (Index p = 0; p < P; ++p) sum += x[(g * P + p) * C + c] * dy[(g * P + p) * C + c];
      d_factors[g * C + c] = sum;
    }
  }
}

template <class T>
void dropout(int device, std::uint64_t key, std::uint64_t threshold, Index first, T scale, Index count,
             const T* x, T* y, bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < count; ++i)
    y[i] = (add ? y[i] : 0) + x[i] * (Random::bits_of(key, first + i) >= threshold ? scale : 0);
}

template <class T>
void scale(int device, Index count, T weight, const T* x, T* y, bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < count; ++i) y[i] = (add ? y[i] : 0) + (weight == 0 ? 0 : weight * x[i]);
}

template <class T>
void copy_columns(int device, Index rows, Index columns, const T* from, Index from_row, T* to, Index to_row,
                  bool add) {
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(from, to)
  for (Index row = 0; row < rows; ++row) {
    for (Index c = 0; c < columns; ++c)
      to[row * to_row + c] = (add ? to[row * to_row + c] : 0) + from[row * from_row + c];
  }
}

template <class T>
void update(int device, Method method, const UpdateFactors<T>& factors, Range elements, const T* g, T* v,
            T* s, T* w) {
  const T rate = factors.rate, clip = factors.clip, decay = factors.decay, shrink = factors.shrink;
  const T old_v = factors.old_velocity, new_v = factors.new_velocity, old_s = factors.old_square,
          new_s = factors.new_square;
  const T root = factors.root, epsilon = factors.epsilon;
  const Index first = elements.begin, end = elements.end;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(g, v, s, w)
  for (Index i = first; i < end; ++i) {
    UpdateFactors<T>{rate, clip, decay, shrink, old_v, new_v, old_s, new_s, root, epsilon}.apply(method, i, g,
                                                                                                 v, s, w);
  }
}

FOR_FLOAT_AND_DOUBLE(activation_forward);
FOR_FLOAT_AND_DOUBLE(activation_backward);
FOR_FLOAT_AND_DOUBLE(rescale_forward);
FOR_FLOAT_AND_DOUBLE(rescale_backward);
FOR_FLOAT_AND_DOUBLE(multiply);
FOR_FLOAT_AND_DOUBLE(factors_gradient);
FOR_FLOAT_AND_DOUBLE(dropout);
FOR_FLOAT_AND_DOUBLE(scale);
FOR_FLOAT_AND_DOUBLE(copy_columns);
FOR_FLOAT_AND_DOUBLE(update);

}  // namespace pragmanet::loops
