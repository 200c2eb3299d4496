// Activations, dropout, the parts of a join and a concatenation, and the update.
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
FOR_FLOAT_AND_DOUBLE(dropout);
FOR_FLOAT_AND_DOUBLE(scale);
FOR_FLOAT_AND_DOUBLE(copy_columns);
FOR_FLOAT_AND_DOUBLE(update);

}  // namespace pragmanet::loops
