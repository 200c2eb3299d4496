// Max pooling inside a fused kernel, where a window's values lie together in the first-level cache.
#pragma once

#include "backend/tuned/cpu/tiles/finish.hpp"

namespace pragmanet::cpu {

/// N channels of a cell. A pixel that lies outside is never read.
template <int N, int Pixels>
PRAGMANET_INLINE void pool_cell(const CellPooling& job, std::uint64_t inside, const float* wide, Index at,
                                Index c) {
  using Elements = Vector<std::int32_t, N>;
  const int first = __builtin_ctzll(inside);
  Vector<float, N> best = load<N>(wide + first * job.pitch + c);
  Elements argmax = Elements{} + first;
#pragma GCC unroll 8
  for (int pixel = 1; pixel < Pixels; ++pixel) {
    if ((inside >> pixel & 1) == 0) continue;
    const Vector<float, N> value = load<N>(wide + pixel * job.pitch + c);
    const Elements wins = (value > best) | (value != value);
    best = wins ? value : best;
    argmax = wins ? Elements{} + pixel : argmax;
  }
  finish<N>(best, job.epilogue, c, job.y + at);
  store(job.argmaxes + at + c, __builtin_convertvector(argmax, Vector<Argmax, N>));
}

template <int N, int Pixels>
PRAGMANET_INLINE void unpool_cell(const CellPooling& job, float* wide, Index at) {
  using Floats = Vector<float, N>;
  const auto argmax = __builtin_convertvector(load<N>(job.argmaxes + at), Vector<std::int32_t, N>);
  const float slope = job.epilogue.slope;
  Floats gradient = load<N>(job.dy + at);
  if (job.epilogue.relu)
    gradient = load<N>(job.y + at) <= 0 ? (slope == 0 ? Floats{} : slope * gradient) : gradient;
#pragma GCC unroll 8
  for (std::int32_t pixel = 0; pixel < Pixels; ++pixel)
    store(wide + pixel * job.pitch, argmax == pixel ? gradient : Floats{});
}

template <class Isa, int Pixels, bool Forward>
void sweep_cells(const CellPooling& shared_job) {
  constexpr int kLanes = Isa::kLanes;
  const CellPooling job = shared_job;  // A copy that the stores cannot alias.
  float* wide = job.wide;
  Index image = job.range.begin / job.cells.per_image, place = job.range.begin % job.cells.per_image;
  for (Index cell = job.range.begin; cell < job.range.end; ++cell, wide += Pixels * job.pitch) {
    const auto [corner, inside] = job.cells.of_image[place];
    const Index at = image * job.cells.image_size + corner;
    if (++place == job.cells.per_image) place = 0, ++image;
    if (inside == 0) continue;
    Index c = 0;
    for (; c + kLanes <= job.channels; c += kLanes)
      Forward ? pool_cell<kLanes, Pixels>(job, inside, wide, at, c)
              : unpool_cell<kLanes, Pixels>(job, wide + c, at + c);
    for (; c < job.channels; ++c)
      Forward ? pool_cell<1, Pixels>(job, inside, wide, at, c)
              : unpool_cell<1, Pixels>(job, wide + c, at + c);
  }
}

template <class Isa, bool Forward>
void pool_cells(const CellPooling& job) {
  job.pixels == 4 ? sweep_cells<Isa, 4, Forward>(job) : sweep_cells<Isa, 8, Forward>(job);
}

}  // namespace pragmanet::cpu
