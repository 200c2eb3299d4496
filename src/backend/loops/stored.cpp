// Loops over tensors whose type is known only at run time. A `narrow` one is in bfloat16.
#include <algorithm>

#include "backend/loops/backend.hpp"
#include "core/half.hpp"

namespace pragmanet::loops {
namespace {

bool is_narrow(const Stored& tensor) { return tensor.scalar == Scalar::bfloat16; }

float read(const void* values, bool narrow, Index i) {
  return narrow ? static_cast<float>(static_cast<const Bf16*>(values)[i])
                : static_cast<const float*>(values)[i];
}

void write(void* values, bool narrow, Index i, float value) {
  if (narrow) {
    static_cast<Bf16*>(values)[i] = Bf16(value);
  } else {
    static_cast<float*>(values)[i] = value;
  }
}

/// Neighbours that move in one instruction.
template <class T>
struct alignas(4 * sizeof(T)) Four {
  T at[4];
};

template <class From, class To>
void convert_fours(int device, Index count, const From* from, To* to, bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(from, to)
  for (Index first = 0; first < count; first += 4) {
    if (first + 4 > count) {
      for (Index i = first; i < count; ++i) to[i] = To(from[i] + (add ? static_cast<float>(to[i]) : 0));
      continue;
    }
    const Four<From> given = *reinterpret_cast<const Four<From>*>(from + first);
    Four<To> sums = add ? *reinterpret_cast<Four<To>*>(to + first) : Four<To>{};
    for (int i = 0; i < 4; ++i) sums.at[i] = To(given.at[i] + sums.at[i]);
    *reinterpret_cast<Four<To>*>(to + first) = sums;
  }
}

/// Row r of y [parts][columns] gets the sum of every parts-th row of x from r on, so neighbours read side by
/// side.
void fold(int device, Index rows, Index columns, Stored from, Index parts, float* y, bool add) {
  const Index width = parts * columns, count = rows * columns;
  const void* x = from.values;
  const bool narrow = is_narrow(from);
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < width; ++i) {
    float sum = add ? y[i] : 0;
    for (Index at = i; at < count; at += width) sum += read(x, narrow, at);
    y[i] = sum;
  }
}

/// Without dy it activates y.
void sweep(int device, Activation activation, Index count, Stored output, void* dy) {
  const Activation::Kind kind = activation.kind;
  const float scale = activation.scale;
  void* y = output.values;
  const bool narrow = is_narrow(output);
#pragma omp target teams distribute parallel for device(device) is_device_ptr(y, dy)
  for (Index i = 0; i < count; ++i) {
    const float value = read(y, narrow, i);
    write(dy ? dy : y, narrow, i,
          dy ? activation_gradient(kind, scale, value, read(dy, narrow, i)) : activate(kind, scale, value));
  }
}

}  // namespace

void to_float(int device, Index count, const void* from, void* to, bool add) {
  convert_fours(device, count, static_cast<const Bf16*>(from), static_cast<float*>(to), add);
}

void to_bf16(int device, Index count, const void* from, void* to, bool add) {
  convert_fours(device, count, static_cast<const float*>(from), static_cast<Bf16*>(to), add);
}

void activate_stored(int device, Activation activation, Index count, Stored y) {
  sweep(device, activation, count, y, nullptr);
}

void undo_activation(int device, Activation activation, Index count, Stored y, void* dy) {
  sweep(device, activation, count, y, dy);
}

void sum_columns(int device, Index rows, Index columns, Stored x, float* scratch, float* sums, bool add) {
  constexpr Index kShortSum = 64;
  // Each stage takes at most half of the scratch that is left.
  for (Index room = kColumnScratch / 2; rows > kShortSum && room >= 2 * columns; room /= 2) {
    const Index parts = std::min(ceil_div(rows, kShortSum), room / columns);
    fold(device, rows, columns, x, parts, scratch, false);
    x = {scratch};
    rows = parts;
    scratch += room;
  }
  fold(device, rows, columns, x, 1, sums, add);
}

}  // namespace pragmanet::loops
