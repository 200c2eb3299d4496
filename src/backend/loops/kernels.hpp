// Every operation as the plain loop nest that defines it, for T = float and double.
// Pointers are resident on `device`, layouts are those of operation.hpp, and each function is complete on
// return. Every output has one owner, so results don't depend on the number of threads.
// With `add`, a gradient is added to what its buffer holds; without, the buffer isn't read.
#pragma once

#include <cstdint>

#include "backend/operation.hpp"

namespace pragmanet::loops {

template <class T>
void conv_forward(int device, const Conv& op, Index samples, const T* x, const T* w, const T* b, T* y);
template <class T>
void conv_weight_gradient(int device, const Conv& op, Index samples, const T* x, const T* dy, T* dw,
                          bool add);
template <class T>
void conv_data_gradient(int device, const Conv& op, Index samples, const T* w, const T* dy, T* dx, bool add);

template <class T>
void dense_forward(int device, const Dense& op, Index samples, const T* x, const T* w, const T* b, T* y);
template <class T>
void dense_weight_gradient(int device, const Dense& op, Index samples, const T* x, const T* dy, T* dw,
                           bool add);
template <class T>
void dense_data_gradient(int device, const Dense& op, Index samples, const T* w, const T* dy, T* dx,
                         bool add);

/// db [channels] is the sum of dy [samples][pixels][channels].
template <class T>
void bias_gradient(int device, const Shape& output, Index samples, const T* dy, T* db, bool add);

/// `winner` has y's shape, and holds the pixel of x that each maximum came from.
template <class T>
void pool_forward(int device, const MaxPool& op, Index samples, const T* x, T* y, std::int32_t* winner);
template <class T>
void pool_backward(int device, const MaxPool& op, Index samples, const std::int32_t* winner, const T* dy,
                   T* dx, bool add);

/// NaN passes through, so that divergence stays visible. `dx` may be `dy`.
template <class T>
void relu_forward(int device, Index count, const T* x, T* y);
template <class T>
void relu_backward(int device, Index count, const T* y, const T* dy, T* dx, bool add);

template <class T>
void softmax_forward(int device, Index classes, Index samples, const T* x, const std::int32_t* labels, T* y,
                     T* losses);
/// The gradient of the mean loss over `batch` samples, of which these are some.
template <class T>
void softmax_backward(int device, Index classes, Index samples, Index batch, const T* y,
                      const std::int32_t* labels, T* dx, bool add);

/// For a softmax that gives logarithms: takes the losses from y, and then makes y the probabilities.
void losses_from_logarithms(int device, Index classes, Index samples, const std::int32_t* labels, float* y,
                            float* losses);

template <class T>
void sgd_update(int device, Index count, T rate, T momentum, T decay, const T* g, T* v, T* w);

}  // namespace pragmanet::loops
