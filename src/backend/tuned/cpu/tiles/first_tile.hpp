// A first layer fused with its pooling. A window's pixels exist only in registers.
#pragma once

#include "backend/tuned/cpu/tiles/finish.hpp"

namespace pragmanet::cpu {

inline constexpr std::int32_t kBelowZero = 0x80;  ///< In an argmax: ReLU held the window's value back.

/// `Vectors` of filters from `filter` on, in one window.
template <class Isa, int Pixels, int Vectors>
PRAGMANET_INLINE void pool_first_window(const PooledPatches& job, Index window, Index filter) {
  constexpr int N = Isa::kLanes;
  using Elements = Vector<std::int32_t, N>;
  const float* patches[Pixels];
  for (Index p = 0; p < Pixels; ++p) patches[p] = job.framed + job.corners[window * Pixels + p];
  Vector<float, N> sums[Pixels][Vectors] = {};
  for (Index tap = 0; tap < job.tap_count; ++tap) {
#pragma GCC unroll 2
    for (Index v = 0; v < Vectors; ++v) {
      const auto weight = load<N>(job.weights + tap * job.pitch + filter + v * N);
#pragma GCC unroll 8
      for (Index p = 0; p < Pixels; ++p) sums[p][v] += patches[p][job.taps[tap]] * weight;
    }
  }
#pragma GCC unroll 2
  for (Index v = 0; v < Vectors; ++v, filter += N) {
    Vector<float, N> best = sums[0][v];
    Elements argmax{};
#pragma GCC unroll 8
    for (std::int32_t p = 1; p < Pixels; ++p) {
      const Elements wins = (sums[p][v] > best) | (sums[p][v] != sums[p][v]);
      best = wins ? sums[p][v] : best;
      argmax = wins ? Elements{} + p : argmax;
    }
    best += load<N>(job.weights + job.tap_count * job.pitch + filter);
    if (job.activation.relu) argmax |= (best <= 0) & kBelowZero;
    store(job.argmaxes + window * job.pitch + filter, __builtin_convertvector(argmax, Vector<Argmax, N>));
    for_lanes<Isa>(least(N, job.filters - filter), [&](auto lanes, Index) PRAGMANET_INLINE_LAMBDA {
      finish(lanes, best, job.activation, filter, job.y + window * job.filters);
    });
  }
}

/// The gradients of `Taps` weights from `tap` on, for `Vectors` of filters. The first group does the bias's
/// too.
template <class Isa, int Pixels, int Vectors, int Taps>
PRAGMANET_INLINE void sum_first_taps(const PooledPatches& job, Index tap, Index filter) {
  constexpr int N = Isa::kLanes;
  using Floats = Vector<float, N>;
  const float slope = job.activation.slope;
  for (; tap + Taps <= job.tap_count; tap += Taps) {
    Floats sums[Taps][Vectors] = {}, biases[Vectors] = {};
    for (Index window = job.windows.begin; window < job.windows.end; ++window) {
      Floats gradients[Vectors];
      Vector<std::int32_t, N> argmaxes[Vectors];
#pragma GCC unroll 2
      for (Index v = 0; v < Vectors; ++v) {
        const Index first = filter + v * N;
        const float* dy = job.y + window * job.filters + first;
        __builtin_prefetch(dy + kSweepAhead);
        const Floats whole =
            job.filters - first >= N ? load<N>(dy) : Isa::load_first(dy, job.filters - first);
        const auto marked = __builtin_convertvector(load<N>(job.argmaxes + window * job.pitch + first),
                                                    Vector<std::int32_t, N>);
        argmaxes[v] = marked & ~kBelowZero;
        gradients[v] = marked < kBelowZero ? whole : slope == 0 ? Floats{} : slope * whole;
        biases[v] += gradients[v];
      }
#pragma GCC unroll 1
      for (std::int32_t p = 0; p < Pixels; ++p) {
        const float* patch = job.framed + job.corners[window * Pixels + p];
#pragma GCC unroll 2
        for (Index v = 0; v < Vectors; ++v) {
          const Floats own = argmaxes[v] == p ? gradients[v] : Floats{};
#pragma GCC unroll 9
          for (Index i = 0; i < Taps; ++i) sums[i][v] += patch[job.taps[tap + i]] * own;
        }
      }
    }
#pragma GCC unroll 2
    for (Index v = 0; v < Vectors; ++v) {
#pragma GCC unroll 9
      for (Index i = 0; i < Taps; ++i)
        finish<N>(sums[i][v], {.add = true}, filter + v * N, job.weights + (tap + i) * job.pitch);
      if (tap == 0)
        finish<N>(biases[v], {.add = true}, filter + v * N, job.weights + job.tap_count * job.pitch);
    }
  }
  if constexpr (Taps > 1) sum_first_taps<Isa, Pixels, Vectors, Taps / 3>(job, tap, filter);
}

/// The filters from `filter` on: `Vectors` at a time, and then singly.
template <class Isa, bool Forward, int Pixels, int Vectors>
PRAGMANET_INLINE void sweep_first_filters(const PooledPatches& job, Index filter) {
  for (; filter + Index{Vectors} * Isa::kLanes <= job.pitch; filter += Index{Vectors} * Isa::kLanes) {
    if constexpr (Forward) {
      for (Index window = job.windows.begin; window < job.windows.end; ++window) {
        __builtin_prefetch(job.y + window * job.filters + filter + kSweepAhead, 1);
        __builtin_prefetch(
            job.y + window * job.filters + filter + kSweepAhead + Index{Vectors - 1} * Isa::kLanes, 1);
        pool_first_window<Isa, Pixels, Vectors>(job, window, filter);
      }
    } else {
      sum_first_taps<Isa, Pixels, Vectors, 9>(job, 0, filter);
    }
  }
  if constexpr (Vectors > 1) sweep_first_filters<Isa, Forward, Pixels, 1>(job, filter);
}

template <class Isa, bool Forward>
void pool_patches(const PooledPatches& shared_job) {
  constexpr int kVectors = Isa::kTileVectors / 2;
  const PooledPatches job = shared_job;  // A copy that the stores cannot alias.
  job.pixels == 4 ? sweep_first_filters<Isa, Forward, 4, Forward ? 2 : kVectors>(job, 0)
                  : sweep_first_filters<Isa, Forward, 8, kVectors>(job, 0);
}

}  // namespace pragmanet::cpu
