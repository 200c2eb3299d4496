// The register tile under every dense matrix product: kTileRows rows by Isa::kTileVectors vectors.
#pragma once

#include "backend/tuned/cpu/tiles/finish.hpp"

namespace pragmanet::cpu {

/// The rows of a and c that a strip of tiles covers. Past the edge it repeats the last row, whose sums are
/// dropped.
struct Strip {
  PRAGMANET_INLINE Strip(const Block& block, Index first) : rows(least(kTileRows, block.rows - first)) {
#pragma GCC unroll 16
    for (int r = 0; r < kTileRows; ++r) {
      a[r] = block.a.data + block.a.rows[first + least(r, rows - 1)];
      c[r] = block.c + block.c_rows[first + least(r, rows - 1)];
    }
  }

  Index rows;
  const float *const *ahead = nullptr, *const *ahead_end =
                                           nullptr;  ///< The lines that the next tile fetches.
  const float* a[kTileRows];
  float* c[kTileRows];
};

template <class Isa, int Vectors, Walk kWalk>
PRAGMANET_INLINE void multiply_tile(const Block& block, const Strip& strip, const float* b, Index column) {
  constexpr int kLanes = Isa::kLanes;
  constexpr Index kWidth = Index{Vectors} * kLanes;
  Vector<float, kLanes> sums[kTileRows][Vectors] = {};
  const Index b_step = kWalk == Walk::any            ? block.b.row_step
                       : kWalk == Walk::scratch_rows ? kScratchPitch
                                                     : Index{Isa::kTileVectors} * kLanes;
  const auto add_products = [&](Index offset) PRAGMANET_INLINE_LAMBDA {
    for_each_sum<kTileRows, Vectors>([&](Index r, Index v) PRAGMANET_INLINE_LAMBDA {
      sums[r][v] += strip.a[r][offset] * load<kLanes>(b + v * kLanes);
    });
    b += b_step;
  };
  const Index *k = block.a.columns, *const fours = k + block.depth / 4 * 4, *const last = k + block.depth;
  const auto add_four = [&]() PRAGMANET_INLINE_LAMBDA {
#pragma GCC unroll 4
    for (Index i = 0; i < 4; ++i)
      add_products(kWalk == Walk::any ? k[i] : k[0] + i * static_cast<Index>(kWalk));
  };
  const float* const* ahead = strip.ahead;
#pragma GCC unroll 1
  for (const Index* const busy = k + 4 * least((strip.ahead_end - ahead) / 2, block.depth / 4); k != busy;
       k += 4) {
    __builtin_prefetch(*ahead++, 0, 2), __builtin_prefetch(*ahead++, 0, 2);
    add_four();
  }
#pragma GCC unroll 1
  while (ahead < strip.ahead_end) __builtin_prefetch(*ahead++, 0, 2);
#pragma GCC unroll 1
  for (; k != fours; k += 4) add_four();
#pragma GCC unroll 1
  for (; k != last; ++k) add_products(*k);

  const Epilogue& epilogue = block.epilogue;
  if (strip.rows == kTileRows && block.columns - column >= kWidth)
    return finish_tile(Whole<kLanes>{}, sums, epilogue, column,
                       [&](Index r) PRAGMANET_INLINE_LAMBDA { return strip.c[r]; });
  float edge[kTileRows][kWidth];
  for_each_sum<kTileRows, Vectors>([&](Index r, Index v)
                                       PRAGMANET_INLINE_LAMBDA { store(&edge[r][v * kLanes], sums[r][v]); });
  for (Index r = 0; r < strip.rows; ++r) {
    for_lanes<Isa>(least(kWidth, block.columns - column), [&](auto lanes, Index i) PRAGMANET_INLINE_LAMBDA {
      finish(lanes, load<kLanes>(&edge[r][i]), epilogue, column + i, strip.c[r]);
    });
  }
}

/// With the fewest vectors that cover the columns left.
template <class Isa, int Vectors, Walk kWalk>
PRAGMANET_INLINE void multiply_narrowest_tile(const Block& block, const Strip& strip, const float* b,
                                              Index column) {
  if constexpr (Vectors > 1) {
    if (block.columns - column <= Index{Vectors - 1} * Isa::kLanes)
      return multiply_narrowest_tile<Isa, Vectors - 1, kWalk>(block, strip, b, column);
  }
  multiply_tile<Isa, Vectors, kWalk>(block, strip, b, column);
}

/// A strip of a's rows stays in the first-level cache while b's panels stream past it from the second.
template <class Isa, Walk kWalk>
[[gnu::flatten, gnu::noinline]] void multiply_strips(const Block& shared_block) {
  constexpr Index kWidth = Index{Isa::kTileVectors} * Isa::kLanes;
  const Block block = shared_block;  // A copy that the stores cannot alias.
  const Index lines = std::ssize(block.ahead),
              share =
                  lines == 0
                      ? 0
                      : ceil_div(lines, ceil_div(block.rows, kTileRows) * ceil_div(block.columns, kWidth));
  for (Index row = 0, fetched = 0; row < block.rows; row += kTileRows) {
    Strip strip(block, row);
    const float* b = block.b.data;
    for (Index column = 0; column < block.columns; column += kWidth, b += block.b.panel_step) {
      strip.ahead = block.ahead.data() + fetched;
      fetched = least(fetched + share, lines);
      strip.ahead_end = block.ahead.data() + fetched;
      for (Index first = column;
           !block.is_cached && !block.epilogue.streams && first < least(column + kWidth, block.columns);
           first += kLine)
        for_each_sum<kTileRows, 1>([&](Index r, Index) { __builtin_prefetch(strip.c[r] + first, 1); });
      multiply_narrowest_tile<Isa, Isa::kTileVectors, kWalk>(block, strip, b, column);
    }
  }
}

template <class Isa>
void multiply_block(const Block& block) {
  switch (block.walk) {
    case Walk::any: return multiply_strips<Isa, Walk::any>(block);
    case Walk::adjacent: return multiply_strips<Isa, Walk::adjacent>(block);
    case Walk::strips: return multiply_strips<Isa, Walk::strips>(block);
    case Walk::scratch_rows: return multiply_strips<Isa, Walk::scratch_rows>(block);
  }
}

template <class Isa>
float dot(Index count, const float* streamed, const float* cached) {
  Vector<float, Isa::kLanes> sum{}, other{};  // They take turns, to hide the latency.
  for_lanes<Isa>(count, [&](auto lanes, Index i) PRAGMANET_INLINE_LAMBDA {
    __builtin_prefetch(streamed + i + kSweepAhead);
    const auto grown = sum + lanes.load(streamed + i) * lanes.load(cached + i);
    sum = other, other = grown;
  });
  float total = 0;
  for (int lane = 0; lane < Isa::kLanes; ++lane) total += sum[lane] + other[lane];
  return total;
}

/// The tile's multiply-adds without its loads: the ceiling of everything here.
template <class Isa>
double spin(Index rounds) {
  constexpr int kSums = kTileRows * Isa::kTileVectors;
  volatile float opaque = 0.5F;
  const Vector<float, Isa::kLanes> factor = opaque + Vector<float, Isa::kLanes>{};
  Vector<float, Isa::kLanes> sums[kSums];
#pragma GCC unroll 32
  for (auto& sum : sums) sum = opaque + factor;
  for (Index round = 0; round < rounds; ++round) {
#pragma GCC unroll 32
    for (auto& sum : sums) sum = sum * factor + factor;
  }
  Vector<float, Isa::kLanes> total = {};  // Taking lanes from each sum would tie it to the low registers.
#pragma GCC unroll 32
  for (const auto& sum : sums) total += sum;
  for (int lane = 0; lane < Isa::kLanes; ++lane) opaque = total[lane];
  return 2.0 * kSums * Isa::kLanes * static_cast<double>(rounds);
}

}  // namespace pragmanet::cpu
