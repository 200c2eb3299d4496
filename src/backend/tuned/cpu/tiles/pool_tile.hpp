// Max pooling, a vector of channels at a time.
#pragma once

#include "backend/tuned/cpu/tiles.hpp"
#include "backend/tuned/cpu/vector.hpp"

namespace pragmanet::cpu {

/// The elements of window `position` along one axis that lie inside the image.
PRAGMANET_INLINE Range inside(const Slide& slide, Index position, Index extent) {
  const Index start = slide.pixel(position);
  return {greatest(0, -start), least(slide.size, extent - start)};
}

/// The windows along one axis that cover a pixel.
PRAGMANET_INLINE Range covering(const Slide& slide, Index pixel, Index positions) {
  const Index padded = pixel + slide.before;
  return {padded < slide.size ? 0 : (padded - slide.size) / slide.stride + 1,
          least(padded / slide.stride + 1, positions)};
}

/// N channels of one window, whose first element would be x[corner].
template <int N>
PRAGMANET_INLINE void pool_window(const MaxPool& op, Range planes, Range rows, Range columns, const float* x,
                                  Index corner, float* y, Argmax* argmaxes) {
  using Elements = Vector<std::int32_t, N>;
  const auto element = [&](Index k, Index i, Index j) {
    return static_cast<std::int32_t>((k * op.window.height.size + i) * op.window.width.size + j);
  };
  Vector<float, N> best = Vector<float, N>{} - __builtin_inff();
  Elements argmax = Elements{} + element(planes.begin, rows.begin, columns.begin);
  for (Index k = planes.begin; k < planes.end; ++k) {
    for (Index i = rows.begin; i < rows.end; ++i) {
      for (Index j = columns.begin; j < columns.end; ++j) {
        const Vector<float, N> value =
            load<N>(x + (corner + ((k * op.input.height + i) * op.input.width + j) * op.input.channels));
        const Elements wins = (value > best) | (value != value);
        best = wins ? value : best;
        argmax = wins ? Elements{} + element(k, i, j) : argmax;
      }
    }
  }
  store(y, best);
  store(argmaxes, __builtin_convertvector(argmax, Vector<Argmax, N>));
}

template <class Isa>
void pool_row(const MaxPool& shared_op, const Shape& out, Index row, const float* x, float* y,
              Argmax* argmaxes) {
  constexpr int kLanes = Isa::kLanes;
  const MaxPool op = shared_op;  // A copy that the stores below cannot alias.
  const Index channels = op.input.channels, width = out.width, o = row / out.height, p = row % out.height;
  const Range planes = inside(op.window.depth, o, op.input.depth),
              rows = inside(op.window.height, p, op.input.height);
  const Index top = op.window.depth.pixel(o) * op.input.height + op.window.height.pixel(p);
  const Index last_row = top + (planes.end - 1) * op.input.height + rows.end;
  Scout scout{x + last_row * op.input.width * channels, op.window.height.stride * op.window.width.stride};
  for (Index q = 0; q < width; ++q) {
    const Range columns = inside(op.window.width, q, op.input.width);
    scout.advance(ceil_div(channels, kLine));
    const Index corner = (top * op.input.width + op.window.width.pixel(q)) * channels,
                at = (row * width + q) * channels;
    Index c = 0;
    for (; c + kLanes <= channels; c += kLanes)
      pool_window<kLanes>(op, planes, rows, columns, x, corner + c, y + at + c, argmaxes + at + c);
    for (; c < channels; ++c)
      pool_window<1>(op, planes, rows, columns, x, corner + c, y + at + c, argmaxes + at + c);
  }
}

/// Hands N channels of a window's gradient to one of its elements, where that element won.
template <int N>
PRAGMANET_INLINE void unpool_element(Index element, const Argmax* argmaxes, const float* dy, float* dx,
                                     bool add) {
  const auto argmax = __builtin_convertvector(load<N>(argmaxes), Vector<std::int32_t, N>);
  const Vector<float, N> share =
      argmax == static_cast<std::int32_t>(element) ? load<N>(dy) : Vector<float, N>{};
  store(dx, add ? load<N>(dx) + share : share);
}

template <class Isa>
void unpool_row(const MaxPool& op, const Shape& out, Index row, const Argmax* argmaxes, const float* dy,
                float* dx, bool add) {
  constexpr int kLanes = Isa::kLanes;
  const Slide deep = op.window.depth, down = op.window.height, across = op.window.width;
  const Shape in = op.input;
  const Index channels = in.channels, width = out.width, plane = row / in.height, line = row % in.height;
  const Range planes = covering(deep, plane, out.depth), rows = covering(down, line, out.height);
  dx += row * in.width * channels;

  // Where each pixel of the row lies in exactly one window, it is written once and never cleared.
  const bool tiled = planes.size() == 1 && rows.size() == 1 && across.size == across.stride &&
                     in.width + across.before <= width * across.size;
  if (!add && !tiled) __builtin_memset(dx, 0, bytes_of<float>(in.width * channels));
  add = add || !tiled;

  for (Index o = planes.begin; o < planes.end; ++o) {
    for (Index p = rows.begin; p < rows.end; ++p) {
      const Index first = ((plane - deep.pixel(o)) * down.size + line - down.pixel(p)) * across.size;
      for (Index q = 0; q < width; ++q) {
        const Index from = ((o * out.height + p) * width + q) * channels;
        const Range columns = inside(across, q, in.width);
        for (Index j = columns.begin; j < columns.end; ++j) {
          float* to = dx + (across.pixel(q) + j) * channels;
          Index c = 0;
          for (; c + kLanes <= channels; c += kLanes)
            unpool_element<kLanes>(first + j, argmaxes + from + c, dy + from + c, to + c, add);
          for (; c < channels; ++c)
            unpool_element<1>(first + j, argmaxes + from + c, dy + from + c, to + c, add);
        }
      }
    }
  }
}

}  // namespace pragmanet::cpu
