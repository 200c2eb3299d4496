// Every operation as the plain loop nest that defines it, for T = float and double.
// Pointers are resident on `device`, layouts are those of operation.hpp, and each function is complete on
// return. Every output has one owner, so results don't depend on the number of threads.
// With `add`, a gradient is added to what its buffer holds; without, the buffer isn't read.
// Sizes are copied to scalars, which travel as kernel arguments; a struct would be mapped at every launch.
#pragma once

#include <cstdint>

#include "backend/operation.hpp"
#include "backend/update.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): a template's name can't have them.
#define FOR_FLOAT_AND_DOUBLE(function)                \
  template decltype(function<float>) function<float>; \
  template decltype(function<double>) function<double>
// NOLINTEND(bugprone-macro-parentheses)

namespace pragmanet::loops {

/// `b` may be null.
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

template <class T>
void average_forward(int device, const AveragePool& op, Index samples, const T* x, T* y);
template <class T>
void average_backward(int device, const AveragePool& op, Index samples, const T* dy, T* dx, bool add);

/// The elements of a window, from `first` on along one axis, that lie in [least, most).
constexpr Index elements_within(Index first, Index size, Index least, Index most) {
  return (first + size < most ? first + size : most) - (first > least ? first : least);
}

/// `y` may be `x`, and `dx` may be `dy`.
template <class T>
void activation_forward(int device, Activation activation, Index count, const T* x, T* y);
template <class T>
void activation_backward(int device, Activation activation, Index count, const T* y, const T* dy, T* dx,
                         bool add);

/// It serves both passes. See DropoutMask.
template <class T>
void dropout(int device, std::uint64_t key, std::uint64_t threshold, Index first, T scale, Index count,
             const T* x, T* y, bool add);

/// y = weight x. A weight of 0 doesn't read x.
template <class T>
void scale(int device, Index count, T weight, const T* x, T* y, bool add);

/// Copies `columns` of each row between matrices whose rows have different lengths.
template <class T>
void copy_columns(int device, Index rows, Index columns, const T* from, Index from_row, T* to, Index to_row,
                  bool add);

/// `base` has x's shape, and holds what is raised to the power.
template <class T>
void lrn_forward(int device, const Lrn& op, Index samples, const T* x, T* y, T* base);
template <class T>
void lrn_backward(int device, const Lrn& op, Index samples, const T* x, const T* y, const T* base,
                  const T* dy, T* dx, bool add);

/// The rows of NormPass::facts. y = (x - mean) factor + shift, and dx = factor (dy - offset - (x - mean)
/// slope).
enum NormFact : std::uint8_t {
  kMean,
  kVariance,
  kInverse,
  kFactor,
  kShift,
  kSum,
  kMoment,
  kOffset,
  kSlope,
  kNormFacts
};

/// Batch norm over x [rows][channels], whose sums are cut into chunks of rows.
template <class T>
struct NormPass {
  Index rows, channels, chunks;
  bool own_statistics, relu, add;
  const T* x;
  T* y;
  const T* dy;
  T* dx;
  T* sums;   ///< [chunks][2][channels]
  T* facts;  ///< [kNormFacts][channels]
};

/// Guesses each mean from a few rows. Without that shift, a variance would drown in a large mean.
template <class T>
void norm_guess_means(int device, const NormPass<T>& pass);
/// The sums of d and d^2, where d is x less the guess.
template <class T>
void norm_sum_values(int device, const NormPass<T>& pass);
template <class T>
void norm_statistics(int device, const NormPass<T>& pass, T epsilon, const T* scale, const T* shift,
                     const T* running_mean, const T* running_variance);
template <class T>
void normalise(int device, const NormPass<T>& pass);

/// The sums of dy and dy (x - mean), where ReLU lets dy through.
template <class T>
void norm_sum_gradients(int device, const NormPass<T>& pass);
template <class T>
void norm_total_gradients(int device, const NormPass<T>& pass);
template <class T>
void norm_weight_gradient(int device, const NormPass<T>& pass, T share, bool add, T* scale, T* shift, T* mean,
                          T* variance);
template <class T>
void norm_data_gradient(int device, const NormPass<T>& pass);

template <class T>
void embedding_forward(int device, const Embedding& op, Index samples, const T* x, const T* w, T* y);
template <class T>
void embedding_gradient(int device, const Embedding& op, Index samples, const T* x, const T* dy, T* dw,
                        bool add);

/// One step of an LSTM's cells, for N samples of length L and H = `width`.
template <class T>
struct LstmStep {
  Index samples, length, width, time = 0;
  bool last_only;
  const T* peepholes;  ///< Null if there are none.
  T* gates;            ///< [N][L][4H]: the input's product, then the gates, then their gradients.
  T* memories;         ///< [N][L][H]: the cells.
  T* before;           ///< [N][L][H]: the output of the step before.
  T* hidden;           ///< [N][H]: the latest output, or its gradient from the step after.
  T* recurrent;        ///< [N][4H]: its product, or this step's gradients.
  T* carry;            ///< [N][H]: the cell's gradient from the step after.
  T* peephole_sums;    ///< [N][3H]
  T* y;
  const T* dy;
};

template <class T>
void lstm_forward(int device, const LstmStep<T>& step);
template <class T>
void lstm_backward(int device, const LstmStep<T>& step);

/// `scale` and `shift` are the operation's, on the device.
template <class T>
void rescale_forward(int device, const Rescale& op, Index samples, const float* scale, const float* shift,
                     const T* x, T* y);
template <class T>
void rescale_backward(int device, const Rescale& op, Index samples, const float* scale, const T* y,
                      const T* dy, T* dx, bool add);

/// y = x * factors, which is also the gradient of x if x is dy.
template <class T>
void multiply(int device, const Multiply& op, Index samples, const T* x, const T* factors, T* y, bool add);
template <class T>
void factors_gradient(int device, const Multiply& op, Index samples, const T* x, const T* dy, T* d_factors,
                      bool add);

template <class T>
void pad_forward(int device, const Pad& op, Index samples, const T* x, T* y);
template <class T>
void pad_backward(int device, const Pad& op, Index samples, const T* dy, T* dx, bool add);

template <class T>
void softmax_forward(int device, Index classes, T smoothing, Index samples, const T* x,
                     const std::int32_t* labels, T* y, T* losses);
/// The gradient of the mean loss over `batch` samples, of which these are some.
template <class T>
void softmax_backward(int device, Index classes, T smoothing, Index samples, Index batch, const T* y,
                      const std::int32_t* labels, T* dx, bool add);

/// For a softmax that gives logarithms: takes the losses from y, and then makes y the probabilities.
void losses_from_logarithms(int device, Index classes, Index samples, const std::int32_t* labels, float* y,
                            float* losses);

template <class T>
void distance_forward(int device, const DistanceLoss& op, Index samples, const T* x, const T* targets, T* y,
                      T* losses);
template <class T>
void distance_backward(int device, const DistanceLoss& op, Index samples, Index batch, const T* x,
                       const T* targets, T* dx, bool add);

template <class T>
void update(int device, Method method, const UpdateFactors<T>& factors, Range elements, const T* g, T* v,
            T* s, T* w);

}  // namespace pragmanet::loops
