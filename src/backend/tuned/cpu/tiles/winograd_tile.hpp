// Winograd's F(m, r): m outputs of a filter of r taps from m + r - 1 products. Along one axis,
//   y = A^T [(G w) * (B^T x)]    and    dw = G^T [(A dy) * (B^T x)]
// and a square or a cube takes each axis in turn. The matrices come from evaluating polynomials at 0, at
// pairs of opposite points, and at infinity. The only fraction in F(2, 3) is a half, so there integers stay
// exact.
#pragma once

#include "backend/tuned/cpu/tiles/finish.hpp"

namespace pragmanet::cpu {

/// [point][pixel] of A, G or B^T. The rows of opposite points are neighbours, and differ only in the signs of
/// their odd columns.
template <int Side>
constexpr auto winograd_matrix(Transform::Of what) {
  // Points near 1 whose product is near 1 lose the fewest digits.
  constexpr std::array kSizes = Side == 4   ? std::array{1.0, 0.0, 0.0}
                                : Side == 6 ? std::array{0.625, 1.5, 0.0}
                                            : std::array{1.0, 0.5, 2.0};
  const auto point = [&](int i) { return i == 0 ? 0 : kSizes.at((i - 1) / 2) * (i % 2 == 1 ? 1 : -1); };
  std::array<std::array<double, Side>, Side> matrix{};
  for (int i = 0; i < Side; ++i) {
    std::array<double, Side> others{1};  // The polynomial whose roots are the other points,
    double value = 1;                    // and its value at this one.
    for (int root = 0; root < Side - 1; ++root) {
      if (root == i) continue;
      for (int j = Side - 1; j >= 0; --j) others[j] = (j > 0 ? others[j - 1] : 0) - point(root) * others[j];
      if (i < Side - 1) value *= point(i) - point(root);
    }
    double power = what == Transform::Of::filter || what == Transform::Of::filter_gradient ? 1 / value : 1;
    for (int j = 0; j < Side && i < Side - 1; ++j, power *= point(i)) matrix[i][j] = power;
    if (what == Transform::Of::input) matrix[i] = others;
  }
  return matrix;
}

template <WinogradForm Form, Transform::Of What>
struct Basis {
  using Of = Transform::Of;
  static constexpr bool kToPoints = What == Of::input || What == Of::filter || What == Of::output_gradient;
  static constexpr int kSide = Form.side(), kAxes = Form.volume ? 3 : 2;
  static constexpr int kPixels = What == Of::input                                   ? kSide
                                 : What == Of::filter || What == Of::filter_gradient ? Form.taps
                                                                                     : Form.outputs;
  static constexpr int kFrom = kToPoints ? kPixels : kSide, kTo = kToPoints ? kSide : kPixels;

  /// At infinity, a polynomial is its last coefficient.
  static constexpr auto kMatrix = [] {
    auto matrix = winograd_matrix<kSide>(What);
    if (What != Of::input) matrix[kSide - 1][kPixels - 1] = 1;
    return matrix;
  }();

  /// The sum over k < Count of factor(k) * value(k). Unrolled, it spends nothing on a factor of 0 or 1.
  template <int Count, class V>
  PRAGMANET_INLINE static V sum(const auto& factor, const auto& value) {
    V total = -V{};  // Adding to minus zero is no operation.
#pragma GCC unroll 8
    for (int k = 0; k < Count; ++k) {
      if (factor(k) != 0) total += static_cast<float>(factor(k)) * value(k);
    }
    return total;
  }

  /// Along one axis, whose elements lie `step` apart on both sides.
  template <class V>
  PRAGMANET_INLINE static void apply(const V* x, V* y, Index step) {
    if constexpr (kToPoints) {
      const auto row = [&](int i, int parity) PRAGMANET_INLINE_LAMBDA {
        return sum<kPixels, V>([=](int j)
                                   PRAGMANET_INLINE_LAMBDA { return j % 2 == parity ? kMatrix[i][j] : 0; },
                               [=](int j) PRAGMANET_INLINE_LAMBDA { return x[j * step]; });
      };
      y[0] = row(0, 0);
#pragma GCC unroll 3
      for (int i = 1; i < kSide - 1; i += 2) {
        const V even = row(i, 0), odd = row(i, 1);
        y[i * step] = even + odd, y[(i + 1) * step] = even - odd;
      }
      y[(kSide - 1) * step] = row(kSide - 1, (kPixels - 1) % 2);
    } else {
#pragma GCC unroll 8
      for (int j = 0; j < kPixels; ++j) {
        y[j * step] = sum<kSide, V>(
            [=](int i) PRAGMANET_INLINE_LAMBDA { return i > 0 && i % 2 == 0 ? 0 : kMatrix[i][j]; },
            [=](int i) PRAGMANET_INLINE_LAMBDA {
              if (i == 0 || i == kSide - 1) return x[i * step];
              return j % 2 == 0 ? x[i * step] + x[(i + 1) * step] : x[i * step] - x[(i + 1) * step];
            });
      }
    }
  }
};

constexpr int power(int base, int exponent) { return exponent == 0 ? 1 : base * power(base, exponent - 1); }

/// Transforms the last `Axes` axes of what read(first + i) gives, and calls write(i, result).
template <class B, int Axes, class V, class Read, class Write>
PRAGMANET_INLINE void change_basis(const Read& read, Index first, const Write& write) {
  if constexpr (Axes == 0) {
    write(0, read(first));
  } else {
    constexpr Index kInner = power(B::kTo, Axes - 1);
    V halfway[kInner][B::kFrom];
#pragma GCC unroll 8
    for (Index i = 0; i < B::kFrom; ++i) {
      change_basis<B, Axes - 1, V>(read, first + i * power(B::kFrom, Axes - 1),
                                   [&](Index inner, V value)
                                       PRAGMANET_INLINE_LAMBDA { halfway[inner][i] = value; });
    }
#pragma GCC unroll 8
    for (Index inner = 0; inner < kInner; ++inner) {
      V line[B::kTo];
      B::apply(halfway[inner], line, 1);
#pragma GCC unroll 8
      for (Index i = 0; i < B::kTo; ++i) write(i * kInner + inner, line[i]);
    }
  }
}

/// What a pixel outside the image reads.
alignas(64) inline constexpr float kOutside[kMostWinogradChannels] = {};

/// All channels of a cell, whose points start at `points`.
template <class Isa, class B>
PRAGMANET_INLINE void transform_cell(const Transform& job, const Cell& cell, Index points) {
  using Floats = Vector<float, Isa::kLanes>;
  constexpr Index kPixels = power(B::kPixels, B::kAxes);
  const auto is_inside = [&](Index i) PRAGMANET_INLINE_LAMBDA { return (cell.inside >> i & 1) != 0; };
  if constexpr (B::kToPoints) {
    const float* pixels[kPixels];
    for (Index i = 0; i < kPixels; ++i)
      pixels[i] = is_inside(i) ? job.from + (cell.corner + job.cells.offsets[i]) : kOutside;
    for_lanes<Isa>(job.channels, [&](auto lanes, Index channel) PRAGMANET_INLINE_LAMBDA {
      float* const to = job.to + points + channel;
      change_basis<B, B::kAxes, Floats>(
          [&](Index i) PRAGMANET_INLINE_LAMBDA { return lanes.load(pixels[i] + channel); }, 0,
          [&](Index i, Floats value)
              PRAGMANET_INLINE_LAMBDA { lanes.store(to + i * job.point_step, value); });
    });
  } else {
    for_lanes<Isa>(job.channels, [&](auto lanes, Index channel) PRAGMANET_INLINE_LAMBDA {
      const float* const from = job.from + points + channel;
      Floats results[kPixels];
      change_basis<B, B::kAxes, Floats>(
          [&](Index i) PRAGMANET_INLINE_LAMBDA { return lanes.load(from + i * job.point_step); }, 0,
          [&](Index i, Floats value) PRAGMANET_INLINE_LAMBDA { results[i] = value; });
      for (Index i = 0; i < kPixels; ++i) {
        if (is_inside(i))
          finish(lanes, results[i], job.epilogue, channel, job.to + (cell.corner + job.cells.offsets[i]));
      }
    });
  }
}

template <class Isa, WinogradForm Form, Transform::Of What>
void transform_cells(const Transform& shared_job) {
  const Transform job = shared_job;  // A copy that the stores cannot alias.
  Index image = job.range.begin / job.cells.per_image, place = job.range.begin % job.cells.per_image;
  for (Index i = 0; i < job.range.end - job.range.begin; ++i) {
    Cell cell = job.cells.of_image[place];
    cell.corner += image * job.cells.image_size;
    if (++place == job.cells.per_image) place = 0, ++image;
    transform_cell<Isa, Basis<Form, What>>(job, cell, i * job.cell_step);
  }
}

template <class Isa, std::size_t Which = 0>
void transform(const Transform& job) {
  constexpr WinogradForm kForm = kWinogradForms[Which];
  if constexpr (Which + 1 < kWinogradForms.size()) {
    if (job.form != kForm) return transform<Isa, Which + 1>(job);
  }
  using enum Transform::Of;
  switch (job.what) {
    case input: return transform_cells<Isa, kForm, input>(job);
    case filter: return transform_cells<Isa, kForm, filter>(job);
    case output_gradient: return transform_cells<Isa, kForm, output_gradient>(job);
    case output: return transform_cells<Isa, kForm, output>(job);
    case filter_gradient: return transform_cells<Isa, kForm, filter_gradient>(job);
  }
}

}  // namespace pragmanet::cpu
