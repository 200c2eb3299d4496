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
  const float* a[kTileRows];
  float* c[kTileRows];
};

/// body(row, vector), unrolled in full, because a run-time index would move the sums out of registers.
template <int Vectors, class Body>
PRAGMANET_INLINE void for_each_sum(const Body& body) {
#pragma GCC unroll 16
  for (Index r = 0; r < kTileRows; ++r) {
#pragma GCC unroll 16
    for (Index v = 0; v < Vectors; ++v) body(r, v);
  }
}

template <class Isa, int Vectors, Walk kWalk>
PRAGMANET_INLINE void multiply_tile(const Block& block, const Strip& strip, const float* b, Index column) {
  constexpr int kLanes = Isa::kLanes;
  constexpr Index kWidth = Index{Vectors} * kLanes;
  Vector<float, kLanes> sums[kTileRows][Vectors] = {};
  const auto add_products = [&](Index offset) {
    for_each_sum<Vectors>(
        [&](Index r, Index v) { sums[r][v] += strip.a[r][offset] * load<kLanes>(b + v * kLanes); });
    b += block.b.row_step;
  };
  const Index *k = block.a.columns, *const last = k + block.depth;
  for (const Index* const fours = k + block.depth / 4 * 4; k != fours; k += 4) {
#pragma GCC unroll 4
    for (Index i = 0; i < 4; ++i)
      add_products(kWalk == Walk::any ? k[i] : k[0] + i * static_cast<Index>(kWalk));
  }
#pragma GCC unroll 1
  for (; k != last; ++k) add_products(*k);

  const Epilogue& epilogue = block.epilogue;
  if (strip.rows == kTileRows && block.columns - column >= kWidth) {
    const auto place = [&](Index r, Index v) { return strip.c[r] + column + v * kLanes; };
    if (epilogue.add)
      for_each_sum<Vectors>([&](Index r, Index v) { sums[r][v] += load<kLanes>(place(r, v)); });
    if (epilogue.bias)
      for_each_sum<Vectors>(
          [&](Index r, Index v) { sums[r][v] += load<kLanes>(epilogue.bias + column + v * kLanes); });
    if (epilogue.relu) {
      for_each_sum<Vectors>(
          [&](Index r, Index v) { store(place(r, v), rectified<kLanes>(sums[r][v], epilogue.slope)); });
    } else {
      for_each_sum<Vectors>([&](Index r, Index v) { store(place(r, v), sums[r][v]); });
    }
    return;
  }
  float edge[kTileRows][kWidth];
  for_each_sum<Vectors>([&](Index r, Index v) { store(&edge[r][v * kLanes], sums[r][v]); });
  const Index columns = least(kWidth, block.columns - column);
  for (Index r = 0; r < strip.rows; ++r) {
    Index i = 0;
    for (; i + kLanes <= columns; i += kLanes)
      finish<kLanes>(load<kLanes>(&edge[r][i]), epilogue, column + i, strip.c[r]);
    for (; i < columns; ++i) finish<1>(load<1>(&edge[r][i]), epilogue, column + i, strip.c[r]);
  }
}

/// A strip of a's rows stays in the first-level cache while b's panels stream past it from the second.
template <class Isa, Walk kWalk>
[[gnu::flatten, gnu::noinline]] void multiply_strips(const Block& shared_block) {
  constexpr Index kWidth = Index{Isa::kTileVectors} * Isa::kLanes;
  const Block block = shared_block;  // A copy that the stores cannot alias.
  for (Index row = 0; row < block.rows; row += kTileRows) {
    const Strip strip(block, row);
    const float* b = block.b.data;
    for (Index column = 0; column < block.columns; column += kWidth, b += block.b.panel_step) {
      if (!block.is_cached) {
        for_each_sum<(kWidth + 15) / 16>(
            [&](Index r, Index line) { __builtin_prefetch(strip.c[r] + column + 16 * line, 1); });
      }
      if (block.columns - column > kWidth / 2) {
        multiply_tile<Isa, Isa::kTileVectors, kWalk>(block, strip, b, column);
      } else {
        multiply_tile<Isa, Isa::kTileVectors / 2, kWalk>(block, strip, b, column);
      }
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
