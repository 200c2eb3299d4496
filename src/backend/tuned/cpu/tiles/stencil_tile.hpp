// The register tiles of a depthwise convolution: a few pixels, or a few taps, by one vector of channels.
#pragma once

#include "backend/tuned/cpu/tiles/finish.hpp"

namespace pragmanet::cpu {

/// sums[a] += held[b] * pixel (a + b) of a tap's row. Each pixel is loaded once.
template <class Lanes, class V, int A, int B>
PRAGMANET_INLINE void correlate(Lanes lanes, const Stencil& job, const Stretch& stretch, Index from,
                                const V (&held)[B], V (&sums)[A][1]) {
#pragma GCC unroll 16
  for (Index pixel = 0; pixel < A + B - 1; ++pixel, from += job.from_step) {
    if (pixel < stretch.inside.begin || pixel >= stretch.inside.end) continue;
    const V x = lanes.load(job.from + from);
#pragma GCC unroll 8
    for (Index a = 0; a < A; ++a) {
      if (a <= pixel && pixel - a < B) sums[a][0] += held[pixel - a] * x;
    }
  }
}

template <class Isa, int Window>
[[gnu::noinline]] void slide_weights(Stencil job) {
  for (const Stretch stretch : job.stretches) {
    for_lanes<Isa>(job.channels, [&](auto lanes, Index channel) PRAGMANET_INLINE_LAMBDA {
      Vector<float, Isa::kLanes> weights[Window], sums[kSlidingStretch][1] = {};
      if (channel % kLine == 0) job.scout.advance(kSlidingStretch);
      for (const Stretch::Tap* tap = job.taps + stretch.taps.begin; tap < job.taps + stretch.taps.end;
           ++tap) {
#pragma GCC unroll 8
        for (Index k = 0; k < Window; ++k)
          weights[k] = lanes.load(job.weights + (tap->weight + k * job.weight_step + channel));
        correlate(lanes, job, stretch, stretch.from + tap->from + channel, weights, sums);
      }
      const auto to = [&](Index p) PRAGMANET_INLINE_LAMBDA { return job.to + stretch.to + p * job.to_step; };
      if (stretch.pixels == kSlidingStretch) return finish_tile(lanes, sums, job.epilogue, channel, to);
      for_each_sum<kSlidingStretch, 1>([&](Index p, Index) PRAGMANET_INLINE_LAMBDA {
        if (p < stretch.pixels) finish(lanes, sums[p][0], job.epilogue, channel, to(p));
      });
    });
  }
}

template <class Isa, int Window>
[[gnu::noinline]] void slide_gradients(Stencil job) {
  for (const Stretch stretch : job.stretches) {
    for_lanes<Isa>(job.channels, [&](auto lanes, Index channel) PRAGMANET_INLINE_LAMBDA {
      Vector<float, Isa::kLanes> dy[kSlidingStretch];
      if (channel % kLine == 0) job.scout.advance(kSlidingStretch);
#pragma GCC unroll 8
      for (Index p = 0; p < kSlidingStretch; ++p) {
        const float* pixel = job.to + stretch.to + p * job.to_step + channel;
        __builtin_prefetch(pixel + kSlidingStretch * job.to_step);
        dy[p] = p < stretch.pixels ? lanes.load(pixel) : Vector<float, Isa::kLanes>{};
      }
      for (const Stretch::Tap* tap = job.taps + stretch.taps.begin; tap < job.taps + stretch.taps.end;
           ++tap) {
        Vector<float, Isa::kLanes> sums[Window][1] = {};
        correlate(lanes, job, stretch, stretch.from + tap->from + channel, dy, sums);
        finish_tile(lanes, sums, {.add = true}, channel, [&](Index k) PRAGMANET_INLINE_LAMBDA {
          return job.weights + tap->weight + k * job.weight_step;
        });
      }
    });
  }
}

/// The stretch's pixels from `pixel` on: `Pixels` at a time, and the rest by halves.
template <class Isa, int Pixels>
PRAGMANET_INLINE void apply_to_pixels(Stencil& job, const Stretch& stretch, Index pixel) {
  for (; pixel + Pixels <= stretch.pixels; pixel += Pixels) {
    const Index from = stretch.from + pixel * job.from_step;
    float* const to = job.to + stretch.to + pixel * job.to_step;
    for_lanes<Isa>(job.channels, [&](auto lanes, Index channel) PRAGMANET_INLINE_LAMBDA {
      Vector<float, Isa::kLanes> sums[Pixels][1] = {};
      if (channel % kLine == 0) job.scout.advance(Pixels);
      for (Index i = stretch.taps.begin; i < stretch.taps.end; ++i) {
        const auto weight = lanes.load(job.weights + job.taps[i].weight + channel);
        const float* x = job.from + (from + job.taps[i].from + channel);
#pragma GCC unroll 8
        for (Index p = 0; p < Pixels; ++p) sums[p][0] += lanes.load(x + p * job.from_step) * weight;
      }
      finish_tile(lanes, sums, job.epilogue, channel,
                  [&](Index p) PRAGMANET_INLINE_LAMBDA { return to + p * job.to_step; });
    });
  }
  if constexpr (Pixels > 1) apply_to_pixels<Isa, Pixels / 2>(job, stretch, pixel);
}

template <class Isa>
void apply_stencil(const Stencil& shared_job) {
  Stencil job = shared_job;  // A copy that the stores cannot alias.
  if (job.window == 3) return slide_weights<Isa, 3>(job);
  if (job.window == 5) return slide_weights<Isa, 5>(job);
  if (job.window == 7) return slide_weights<Isa, 7>(job);
  for (const Stretch stretch : job.stretches) apply_to_pixels<Isa, 8>(job, stretch, 0);
}

/// The stretch's taps from `tap` on: `Taps` at a time, and the rest by thirds.
template <class Isa, int Taps>
PRAGMANET_INLINE void sum_over_pixels(Stencil& job, const Stretch& stretch, Index tap) {
  for (; tap + Taps <= stretch.taps.end; tap += Taps) {
    const Stretch::Tap* taps = job.taps + tap;
    for_lanes<Isa>(job.channels, [&](auto lanes, Index channel) PRAGMANET_INLINE_LAMBDA {
      Vector<float, Isa::kLanes> sums[Taps] = {};
      const bool fetches = tap == stretch.taps.begin && channel % kLine == 0;
      for (Index p = 0; p < stretch.pixels; ++p) {
        const float* pixel = job.to + stretch.to + p * job.to_step + channel;
        if (fetches) job.scout.advance(1), __builtin_prefetch(pixel + kLongestStretch * job.to_step);
        const auto dy = lanes.load(pixel);
        const Index from = stretch.from + p * job.from_step + channel;
#pragma GCC unroll 9
        for (Index i = 0; i < Taps; ++i) sums[i] += lanes.load(job.from + (from + taps[i].from)) * dy;
      }
#pragma GCC unroll 9
      for (Index i = 0; i < Taps; ++i)
        finish(lanes, sums[i], {.add = true}, channel, job.weights + taps[i].weight);
    });
  }
  if constexpr (Taps > 1) sum_over_pixels<Isa, Taps / 3>(job, stretch, tap);
}

template <class Isa>
void stencil_gradient(const Stencil& shared_job) {
  Stencil job = shared_job;  // A copy that the stores cannot alias.
  if (job.window == 3) return slide_gradients<Isa, 3>(job);
  if (job.window == 5) return slide_gradients<Isa, 5>(job);
  if (job.window == 7) return slide_gradients<Isa, 7>(job);
  for (const Stretch stretch : job.stretches) sum_over_pixels<Isa, 9>(job, stretch, stretch.taps.begin);
}

}  // namespace pragmanet::cpu
