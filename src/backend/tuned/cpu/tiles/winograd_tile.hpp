// Winograd's F(2, 3): two outputs of a 3-tap filter from four products, not six. Along one axis,
//   y = A^T [(G w) * (B^T x)]    and    dw = G^T [(A dy) * (B^T x)]
// and a square or a cube takes each axis in turn. The only fraction is a half, so integers stay exact.
#pragma once

#include "backend/tuned/cpu/tiles/dense_tile.hpp"

namespace pragmanet::cpu {

template <Transform::Of What>
struct Basis {
  using Of = Transform::Of;
  static constexpr bool kToPoints = What == Of::input || What == Of::filter || What == Of::output_gradient;
  static constexpr int kPixels = What == Of::input                                   ? 4
                                 : What == Of::filter || What == Of::filter_gradient ? 3
                                                                                     : 2;
  static constexpr int kFrom = kToPoints ? kPixels : 4, kTo = kToPoints ? 4 : kPixels;

  /// Along one axis, whose elements lie `step` apart on both sides.
  template <class V>
  PRAGMANET_INLINE static void apply(const V* x, V* y, Index step) {
    const V a = x[0], b = x[step];
    if constexpr (What == Of::input) {
      const V c = x[2 * step], d = x[3 * step];
      y[0] = a - c, y[step] = b + c, y[2 * step] = c - b, y[3 * step] = b - d;
    } else if constexpr (What == Of::filter) {
      const V c = x[2 * step];
      y[0] = a, y[step] = 0.5F * (a + c + b), y[2 * step] = 0.5F * (a + c - b), y[3 * step] = c;
    } else if constexpr (What == Of::output_gradient) {
      y[0] = a, y[step] = a + b, y[2 * step] = a - b, y[3 * step] = -b;
    } else if constexpr (What == Of::output) {
      const V c = x[2 * step], d = x[3 * step];
      y[0] = a + b + c, y[step] = b - c - d;
    } else {
      const V c = x[2 * step], d = x[3 * step];
      y[0] = a + 0.5F * (b + c), y[step] = 0.5F * (b - c), y[2 * step] = 0.5F * (b + c) + d;
    }
  }
};

constexpr int power(int base, int exponent) { return exponent == 0 ? 1 : base * power(base, exponent - 1); }

/// Transforms the last `Axes` axes of what read(first + i) gives. Unrolled in full, so that squares stay in
/// registers.
template <class B, int Axes, class V, class Read>
PRAGMANET_INLINE void change_basis(const Read& read, Index first, V* result) {
  if constexpr (Axes == 0) {
    *result = read(first);
  } else {
    constexpr Index kInner = power(B::kTo, Axes - 1);
    V halfway[B::kFrom * kInner];
#pragma GCC unroll 4
    for (Index i = 0; i < B::kFrom; ++i)
      change_basis<B, Axes - 1>(read, first + i * power(B::kFrom, Axes - 1), halfway + i * kInner);
#pragma GCC unroll 16
    for (Index i = 0; i < kInner; ++i) B::apply(halfway + i, result + i, kInner);
  }
}

/// N channels of a cell. `Whole` says that all of it lies inside the image.
template <class B, int Axes, int N, bool Whole>
PRAGMANET_INLINE void transform_lanes(const Transform& job, const Cell& cell, Index points, Index channel) {
  using Floats = Vector<float, N>;
  const auto is_inside = [&](Index i) { return Whole || (cell.inside >> i & 1) != 0; };
  constexpr Index kResults = power(B::kTo, Axes);
  Floats result[kResults];
  change_basis<B, Axes>(
      [&](Index i) __attribute__((always_inline)) {
        if (!B::kToPoints) return load<N>(job.from + points + channel + i * job.point_step);
        return is_inside(i) ? load<N>(job.from + (cell.corner + channel + job.cells.offsets[i])) : Floats{};
      },
      0, result);
#pragma GCC unroll 64
  for (Index i = 0; i < kResults; ++i) {
    if (B::kToPoints) {
      store(job.to + points + channel + i * job.point_step, result[i]);
    } else if (is_inside(i)) {
      finish<N>(result[i], job.epilogue, channel, job.to + (cell.corner + job.cells.offsets[i]));
    }
  }
}

template <class Isa, Transform::Of What, int Axes>
void transform_cells(const Transform& shared_job) {
  using B = Basis<What>;
  constexpr int kLanes = Isa::kLanes;
  constexpr std::uint64_t kAll = ~std::uint64_t{0} >> (64 - power(B::kPixels, Axes));
  const Transform job = shared_job;  // A copy that the stores cannot alias.
  Index image = job.range.begin / job.cells.per_image, place = job.range.begin % job.cells.per_image;
  for (Index i = 0; i < job.range.end - job.range.begin; ++i) {
    Cell cell = job.cells.of_image[place];
    cell.corner += image * job.cells.image_size;
    if (++place == job.cells.per_image) place = 0, ++image;
    Index channel = 0;
    for (; What == Transform::Of::input && cell.inside == kAll && channel + kLanes <= job.channels;
         channel += kLanes)
      transform_lanes<B, Axes, kLanes, true>(job, cell, i * job.cell_step, channel);
    for (; channel + kLanes <= job.channels; channel += kLanes)
      transform_lanes<B, Axes, kLanes, false>(job, cell, i * job.cell_step, channel);
    for (; channel < job.channels; ++channel)
      transform_lanes<B, Axes, 1, false>(job, cell, i * job.cell_step, channel);
  }
}

template <class Isa>
void transform(const Transform& job) {
  using Of = Transform::Of;
  const auto run_if = [&]<Of What>() {
    if (job.what == What)
      job.volume ? transform_cells<Isa, What, 3>(job) : transform_cells<Isa, What, 2>(job);
  };
  run_if.template operator()<Of::input>();
  run_if.template operator()<Of::filter>();
  run_if.template operator()<Of::output_gradient>();
  run_if.template operator()<Of::output>();
  run_if.template operator()<Of::filter_gradient>();
}

}  // namespace pragmanet::cpu
