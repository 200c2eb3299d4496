// GELU and Mish, and the rows of a softmax.
#pragma once

#include "backend/tuned/cpu/tiles/curve_tile.hpp"

namespace pragmanet::cpu {

inline constexpr Index kGeluStretch = 256;

/// The exact form takes the normal distribution from formula 26.2.17 of Abramowitz and Stegun, which is
/// within 8e-8. The exponentials have a loop of their own, since a processor overlaps only short chains.
template <class Isa, bool kByTanh>
void gelu_stretch(Index count, const float* x, const float* dy, float* out, bool add) {
  constexpr int N = Isa::kLanes;
  using Floats = Vector<float, N>;
  constexpr float kPeak = 0.39894228F, kCubic = 0.044715F;
  alignas(64) float powers[kGeluStretch];
  for_lanes<Isa>(count, [&](auto lanes, Index i) PRAGMANET_INLINE_LAMBDA {
    __builtin_prefetch(x + i + kSweepAhead);
    const Floats value = lanes.load(x + i), square = value * value;
    store(powers + i, exp_less<N>(kByTanh ? -4 * kPeak * value * (1 + kCubic * square) : -0.5F * square, 0));
  });
  for_lanes<Isa>(count, [&](auto lanes, Index i) PRAGMANET_INLINE_LAMBDA {
    const Floats value = lanes.load(x + i), power = load<N>(powers + i);
    Floats share, slope;
    if constexpr (kByTanh) {
      share = 1 / (1 + power);
      slope = share * (1 - share) * (4 * kPeak) * (1 + 3 * kCubic * value * value);
    } else {
      const Floats t = 1 / (1 + 0.2316419F * (value < 0 ? -value : value)), tt = t * t;
      slope = kPeak * power;
      const Floats tail =
          slope * t *
          (0.319381530F - 0.356563782F * t + tt * (1.781477937F - 1.821255978F * t + 1.330274429F * tt));
      share = value < 0 ? tail : 1 - tail;
    }
    finish(lanes, dy ? lanes.load(dy + i) * (share + value * slope) : value * share, {.add = add}, i, out);
  });
}

template <class Isa>
void gelu_range(bool by_tanh, Index count, const float* x, const float* dy, float* out, bool add) {
  const auto stretch = by_tanh ? gelu_stretch<Isa, true> : gelu_stretch<Isa, false>;
  for (Index i = 0; i < count; i += kGeluStretch)
    stretch(least(kGeluStretch, count - i), x + i, dy ? dy + i : nullptr, out + i, add);
}

/// With e = exp(x), tanh(ln(1 + e)) is e (e + 2) / (e (e + 2) + 2).
template <class Isa>
void mish_range(Index count, const float* x, const float* dy, float* out, bool add) {
  constexpr int N = Isa::kLanes;
  for_lanes<Isa>(count, [&](auto lanes, Index i) PRAGMANET_INLINE_LAMBDA {
    const Vector<float, N> value = lanes.load(x + i), e = exp_less<N>(between(value, -80, 20), 0),
                           inverse = 1 / (e * (e + 2) + 2), gate = e * (e + 2) * inverse;
    finish(lanes,
           dy ? lanes.load(dy + i) * (gate + value * (4 * e * (e + 1) * inverse * inverse)) : value * gate,
           {.add = add}, i, out);
  });
}

template <class Isa>
float largest(Index count, const float* values) {
  constexpr int N = Isa::kLanes;
  Vector<float, N> tops = values[0] - Vector<float, N>{};
  Index i = 0;
  for (; i + N <= count; i += N) tops = load<N>(values + i) > tops ? load<N>(values + i) : tops;
  float top = values[0];
  for (int lane = 0; lane < N; ++lane) top = tops[lane] > top ? tops[lane] : top;
  for (; i < count; ++i) top = values[i] > top ? values[i] : top;
  return top;
}

template <class Isa>
float exponentials(Index count, float shift, float* values) {
  constexpr int N = Isa::kLanes;
  Vector<float, N> sums{};
  Index i = 0;
  for (; i + N <= count; i += N) {
    const auto power = exp_less<N>(load<N>(values + i) - shift, 0);
    store(values + i, power);
    sums += power;
  }
  if (i < count) {
    Isa::store_first(values + i, exp_less<N>(Isa::load_first(values + i, count - i) - shift, 0), count - i);
    sums += Isa::load_first(values + i, count - i);
  }
  float total = 0;
  for (int lane = 0; lane < N; ++lane) total += sums[lane];
  return total;
}

}  // namespace pragmanet::cpu
