// The register tile under every dense matrix product: kTileRows rows by Isa::kTileVectors vectors.
#pragma once

#include "backend/tuned/cpu/tiles.hpp"
#include "backend/tuned/cpu/vector.hpp"

namespace pragmanet::cpu {

template <int N>
PRAGMANET_INLINE void finish(Vector<float, N> sum, const Epilogue& epilogue, Index column, float* c) {
  if (epilogue.add) sum += load<N>(c + column);
  if (epilogue.bias) sum += load<N>(epilogue.bias + column);
  if (epilogue.relu) sum = sum < 0 ? (epilogue.slope == 0 ? Vector<float, N>{} : epilogue.slope * sum) : sum;
  store(c + column, sum);
}

/// Computes the tile whose corner is (row, column). Loops over the tile are unrolled in full, because
/// a run-time index would move the sums out of registers.
template <class Isa, int Vectors>
PRAGMANET_INLINE void multiply_tile(const Block& block, Index row, Index column) {
  constexpr int kLanes = Isa::kLanes;
  constexpr Index kWidth = Index{Isa::kTileVectors} * kLanes;
  const Index rows = least(kTileRows, block.rows - row);
  const Index columns = least(kWidth, block.columns - column);

  const float* a[kTileRows];
#pragma GCC unroll 16
  for (int r = 0; r < kTileRows; ++r) {
    const Index at = row + least(r, rows - 1);  // Past the edge, repeat the last row and drop its sums.
    a[r] = block.a.data + block.a.rows[at];
#pragma GCC unroll 16
    for (Index line = 0; line < kWidth; line += 16)
      __builtin_prefetch(block.c + block.c_rows[at] + column + line, 1);
  }

  Vector<float, kLanes> sums[kTileRows][Vectors] = {};
  const float* b = block.b + column * block.depth;
  const Index* const last = block.a.columns + block.depth;
#pragma GCC unroll 2
  for (const Index* k = block.a.columns; k != last; ++k, b += kWidth) {
#pragma GCC unroll 16
    for (int r = 0; r < kTileRows; ++r) {
#pragma GCC unroll 16
      for (Index v = 0; v < Vectors; ++v) sums[r][v] += a[r][*k] * load<kLanes>(b + v * kLanes);
    }
  }

  const Epilogue epilogue = block.epilogue;
  if (rows == kTileRows && columns == Index{Vectors} * kLanes) {
#pragma GCC unroll 16
    for (int r = 0; r < kTileRows; ++r) {
      float* c = block.c + block.c_rows[row + r];
#pragma GCC unroll 16
      for (Index v = 0; v < Vectors; ++v) finish<kLanes>(sums[r][v], epilogue, column + v * kLanes, c);
    }
    return;
  }
  float edge[kTileRows][kWidth];
#pragma GCC unroll 16
  for (int r = 0; r < kTileRows; ++r) {
#pragma GCC unroll 16
    for (Index v = 0; v < Vectors; ++v) store(&edge[r][v * kLanes], sums[r][v]);
  }
  for (Index r = 0; r < rows; ++r) {
    float* c = block.c + block.c_rows[row + r];
    Index i = 0;
    for (; i + kLanes <= columns; i += kLanes)
      finish<kLanes>(load<kLanes>(&edge[r][i]), epilogue, column + i, c);
    for (; i < columns; ++i) finish<1>(load<1>(&edge[r][i]), epilogue, column + i, c);
  }
}

/// A strip of a's rows stays in the first-level cache while b's panels stream past it from the second.
template <class Isa>
void multiply_block(const Block& block) {
  constexpr Index kWidth = Index{Isa::kTileVectors} * Isa::kLanes;
  for (Index row = 0; row < block.rows; row += kTileRows) {
    for (Index column = 0; column < block.columns; column += kWidth) {
      if (block.columns - column > kWidth / 2) {
        multiply_tile<Isa, Isa::kTileVectors>(block, row, column);
      } else {
        multiply_tile<Isa, Isa::kTileVectors / 2>(block, row, column);
      }
    }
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
