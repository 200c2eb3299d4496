// The routines of a unit that multiplies bfloat16 and sums in fp32. Operands are rounded as they are packed.
#pragma once

#include "backend/tuned/cpu/tiles.hpp"

namespace pragmanet::cpu {

/// Two bfloat16 that are neighbours in a product's sum, the first in the lower half.
using Pair = std::uint32_t;

/// A block is packed in bands of 32 rows of a, or 32 columns of b. Each step of 32 along the depth has two
/// squares of 16 by 16 pairs: [row][pair] of a, or [pair][column] of b.
inline constexpr Index kBand = 32;
inline constexpr Index kSquare = Index{16} * 16;

/// In pairs.
constexpr Index band_size(Index depth) { return ceil_div(depth, kBand) * 2 * kSquare; }

/// c [rows][columns] = epilogue(a * b), from one band of a and any number of b.
struct BandProduct {
  const Pair *a, *b;
  Index b_step;  ///< From one band to the next.
  float* c;      ///< Row i starts at c + c_rows[i].
  const Index* c_rows;
  Index rows, columns, depth;
  Epilogue epilogue;
};

struct Bf16Unit {
  const char* name;
  bool is_matrix_unit;  ///< It has many times the speed of fp32, and not just twice.

  /// Each makes one band, from a matrix [at most kBand][depth], and pads it with zeros. So b's is given
  /// transposed.
  void (*pack_a)(const MappedMatrix&, Index rows, Index depth, Pair* band);
  void (*pack_b)(const MappedMatrix&, Index columns, Index depth, Pair* band);
  void (*multiply)(const BandProduct&);
  /// Multiplies what lies in the first-level cache, and returns the number of operations.
  double (*spin)(Index rounds);
};

/// The units that this processor has, fastest first. If PRAGMANET_BF16 is set, only the one that it names,
/// which may be an emulation.
std::vector<const Bf16Unit*> bf16_units();

}  // namespace pragmanet::cpu
