// Max pooling, a vector of channels at a time.
#pragma once

#include "backend/tuned/cpu/tiles.hpp"
#include "backend/tuned/cpu/vector.hpp"

namespace pragmanet::cpu {

/// The elements of window `position` along one axis that lie inside the image.
PRAGMANET_INLINE Range inside(const Window& window, Index position, Index extent) {
  const Index start = position * window.stride - window.padding;
  return {greatest(0, -start), least(window.size, extent - start)};
}

/// N channels of one window, whose element (0, 0) would be x[corner].
template <int N>
PRAGMANET_INLINE void pool_window(const MaxPool& op, Range rows, Range columns, const float* x, Index corner,
                                  float* y, Winner* winners) {
  using Elements = Vector<std::int32_t, N>;
  Vector<float, N> best = Vector<float, N>{} - __builtin_inff();
  Elements winner = Elements{} + static_cast<std::int32_t>(rows.begin * op.window.size + columns.begin);
  for (Index i = rows.begin; i < rows.end; ++i) {
    for (Index j = columns.begin; j < columns.end; ++j) {
      const Vector<float, N> value = load<N>(x + (corner + (i * op.input.width + j) * op.input.channels));
      const Elements wins = (value > best) | (value != value);
      best = wins ? value : best;
      winner = wins ? Elements{} + static_cast<std::int32_t>(i * op.window.size + j) : winner;
    }
  }
  store(y, best);
  store(winners, __builtin_convertvector(winner, Vector<Winner, N>));
}

template <class Isa>
void pool_row(const MaxPool& shared_op, Index row, const float* x, float* y, Winner* winners) {
  constexpr int kLanes = Isa::kLanes;
  const MaxPool op = shared_op;  // A copy that the stores below cannot alias.
  const Index channels = op.input.channels, width = op.output().width;
  const Range rows = inside(op.window, row, op.input.height);
  for (Index q = 0; q < width; ++q) {
    const Range columns = inside(op.window, q, op.input.width);
    const Index top = row * op.window.stride - op.window.padding,
                left = q * op.window.stride - op.window.padding;
    const Index corner = (top * op.input.width + left) * channels, out = (row * width + q) * channels;
    Index c = 0;
    for (; c + kLanes <= channels; c += kLanes) {
      pool_window<kLanes>(op, rows, columns, x, corner + c, y + out + c, winners + out + c);
    }
    for (; c < channels; ++c)
      pool_window<1>(op, rows, columns, x, corner + c, y + out + c, winners + out + c);
  }
}

/// Hands N channels of a window's gradient to one of its elements, where that element won.
template <int N>
PRAGMANET_INLINE void unpool_element(Index element, const Winner* winners, const float* dy, float* dx,
                                     bool add) {
  const auto winner = __builtin_convertvector(load<N>(winners), Vector<std::int32_t, N>);
  const Vector<float, N> share =
      winner == static_cast<std::int32_t>(element) ? load<N>(dy) : Vector<float, N>{};
  store(dx, add ? load<N>(dx) + share : share);
}

template <class Isa>
void unpool_row(const MaxPool& op, Index row, const Winner* winners, const float* dy, float* dx, bool add) {
  constexpr int kLanes = Isa::kLanes;
  const Window window = op.window;
  const Shape in = op.input, out = op.output();
  const Index channels = in.channels, padded_row = row + window.padding;
  dx += row * in.width * channels;

  // Where each pixel of the row lies in exactly one window, it is written once and never cleared.
  const bool tiled = window.size == window.stride && padded_row < out.height * window.size &&
                     in.width + window.padding <= out.width * window.size;
  if (!add && !tiled) __builtin_memset(dx, 0, bytes_of<float>(in.width * channels));
  add = add || !tiled;

  for (Index p = least(padded_row / window.stride, out.height - 1); p >= 0; --p) {
    const Index i = padded_row - p * window.stride;
    if (i >= window.size) break;
    for (Index q = 0; q < out.width; ++q) {
      const Index from = (p * out.width + q) * channels;
      const Range columns = inside(window, q, in.width);
      for (Index j = columns.begin; j < columns.end; ++j) {
        float* to = dx + (q * window.stride - window.padding + j) * channels;
        const Index element = i * window.size + j;
        Index c = 0;
        for (; c + kLanes <= channels; c += kLanes) {
          unpool_element<kLanes>(element, winners + from + c, dy + from + c, to + c, add);
        }
        for (; c < channels; ++c) unpool_element<1>(element, winners + from + c, dy + from + c, to + c, add);
      }
    }
  }
}

}  // namespace pragmanet::cpu
