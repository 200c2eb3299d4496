// Rounding and packing for a bfloat16 unit, a square at a time.
#pragma once

#include "backend/tuned/cpu/tiles/bf16/bf16_tile.hpp"

namespace pragmanet::cpu {

/// Four perfect shuffles of its rows.
PRAGMANET_INLINE void transpose(Pairs (&square)[16]) {
#pragma GCC unroll 4
  for (int turn = 0; turn < 4; ++turn) {
    Pairs next[16];
#pragma GCC unroll 8
    for (Index i = 0; i < 8; ++i) {
      const Pairs x = square[i], y = square[i + 8];
      next[2 * i] = __builtin_shufflevector(x, y, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      next[2 * i + 1] =
          __builtin_shufflevector(x, y, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
    __builtin_memcpy(square, next, sizeof next);
  }
}

/// Up to 16 places along one axis of a mapped matrix.
template <class Isa>
class Places {
 public:
  PRAGMANET_INLINE Places(const Index* all, Index first, Index end)
      : offsets_(all + least(first, end)), count_(greatest(least(end - first, 16), 0)) {
    Index gaps = 0;
    for (Index i = 1; i < count_; ++i) gaps |= offsets_[i] - offsets_[0] - i;
    consecutive_ = gaps == 0;
  }

  PRAGMANET_INLINE bool are_consecutive() const { return consecutive_; }

  /// Zeros follow them.
  PRAGMANET_INLINE Sixteen read(const float* data, Index offset) const {
    if (consecutive_ && count_ > 0) {
      const float* first = data + (offset + offsets_[0]);
      __builtin_prefetch(first + 4 * kBand);
      return count_ == 16 ? load<16>(first) : Isa::load_first(first, count_);
    }
    float values[16] = {};
    for (Index i = 0; i < count_; ++i) values[i] = data[offset + offsets_[i]];
    return load<16>(values);
  }

 private:
  const Index* offsets_;
  Index count_;
  bool consecutive_;
};

/// Each square is read along whichever axis lies in a run, and transposed if the unit wants the other.
template <class Isa, bool ByRow>
void pack_band(const MappedMatrix& matrix, Index rows, Index depth, Pair* band) {
  const Places<Isa> halves[2] = {{matrix.rows, 0, rows}, {matrix.rows, 16, rows}};
  for (Index k = 0; k < depth; k += kBand) {
    const Places<Isa> early(matrix.columns, k, depth), late(matrix.columns, k + 16, depth);
    for (Index half = 0; half < 2; ++half, band += kSquare) {
      const bool by_row =
          (early.are_consecutive() && late.are_consecutive()) || (ByRow && !halves[half].are_consecutive());
      Pairs square[16];
      for (Index i = 0; i < 16 && by_row; ++i) {
        const Index row = 16 * half + i;
        square[i] = row >= rows
                        ? Pairs{}
                        : reinterpret_cast<Pairs>(Isa::round(early.read(matrix.data, matrix.rows[row]),
                                                             late.read(matrix.data, matrix.rows[row])));
      }
      for (Index i = 0; i < 16 && !by_row; ++i) {
        const auto read = [&](Index column) PRAGMANET_INLINE_LAMBDA {
          return column < depth ? halves[half].read(matrix.data, matrix.columns[column]) : Sixteen{};
        };
        const Halves both = Isa::round(read(k + 2 * i), read(k + 2 * i + 1));
        square[i] = reinterpret_cast<Pairs>(
            __builtin_shufflevector(both, both, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, 8, 24,
                                    9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31));
      }
      if (by_row != ByRow) transpose(square);
      __builtin_memcpy(band, square, sizeof square);
    }
  }
}

template <class Tile>
constexpr Bf16Unit make_unit(const char* name, bool is_matrix_unit) {
  return {name,
          is_matrix_unit,
          pack_band<Tile, true>,
          pack_band<Tile, false>,
          multiply_bands<Tile>,
          spin_bands<Tile>};
}

}  // namespace pragmanet::cpu
