// Packing waits for memory, not for arithmetic, so four lanes serve every instruction set.
#include "backend/tuned/cpu/pack.hpp"

#include "backend/tuned/cpu/vector.hpp"

namespace pragmanet::cpu {
namespace {

using Quad = Vector<float, 4>;

bool consecutive(const Index* offsets, Index count) {
  for (Index i = 1; i < count; ++i) {
    if (offsets[i] != offsets[0] + i) return false;
  }
  return true;
}

/// For a matrix whose rows are unbroken in memory: reads each in one sweep.
void copy_rows(const MappedMatrix& matrix, Index rows, Index panel_count, Index width, float* panels) {
  constexpr Index kRowsAhead = 4;  // Rows may lie pages apart, where the processor doesn't prefetch.
  for (Index row = 0; row < rows; ++row) {
    const float* from = matrix.data + (matrix.rows[row] + matrix.columns[0]);
    const float* ahead = matrix.data + (matrix.rows[least(row + kRowsAhead, rows - 1)] + matrix.columns[0]);
    for (Index i = 0; i < panel_count * width; i += 16) __builtin_prefetch(ahead + i);
    for (Index panel = 0; panel < panel_count; ++panel, from += width) {
      float* to = panels + (panel * rows + row) * width;
      for (Index i = 0; i < width; i += 4) store(to + i, load<4>(from + i));
    }
  }
}

/// Four columns whose rows are consecutive in memory, transposed in registers. Returns the rows done.
Index transpose_quad(const MappedMatrix& matrix, Index rows, Index width, float* to) {
  const float* const from = matrix.data + matrix.rows[0];
  const float *a = from + matrix.columns[0], *b = from + matrix.columns[1];
  const float *c = from + matrix.columns[2], *d = from + matrix.columns[3];
  Index row = 0;
  for (; row + 4 <= rows; row += 4, to += 4 * width) {
    const Quad ab_low = __builtin_shufflevector(load<4>(a + row), load<4>(b + row), 0, 4, 1, 5);
    const Quad ab_high = __builtin_shufflevector(load<4>(a + row), load<4>(b + row), 2, 6, 3, 7);
    const Quad cd_low = __builtin_shufflevector(load<4>(c + row), load<4>(d + row), 0, 4, 1, 5);
    const Quad cd_high = __builtin_shufflevector(load<4>(c + row), load<4>(d + row), 2, 6, 3, 7);
    store(to, __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5));
    store(to + width, __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7));
    store(to + 2 * width, __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5));
    store(to + 3 * width, __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7));
  }
  return row;
}

/// Four columns of a panel, of which the first `columns` exist, under any mapping.
void pack_quad(const MappedMatrix& matrix, Index rows, Index columns, bool rows_consecutive, Index width,
               float* to) {
  Index row = 0;
  if (columns >= 4 && consecutive(matrix.columns, 4)) {
    for (; row < rows; ++row)
      store(to + row * width, load<4>(matrix.data + (matrix.rows[row] + matrix.columns[0])));
  } else if (columns >= 4 && rows_consecutive) {
    row = transpose_quad(matrix, rows, width, to);
  }
  for (; row < rows; ++row) {
    for (Index i = 0; i < 4; ++i) {
      to[row * width + i] = i < columns ? matrix.data[matrix.rows[row] + matrix.columns[i]] : 0;
    }
  }
}

}  // namespace

void pack_panels(const MappedMatrix& matrix, Index rows, Index columns, Index width, float* panels) {
  if (rows == 0) return;
  Index column = 0;
  if (consecutive(matrix.columns, columns)) {
    copy_rows(matrix, rows, columns / width, width, panels);
    column = columns / width * width;
  }
  const bool rows_consecutive = consecutive(matrix.rows, rows);
  for (; column < round_up(columns, width); column += 4) {
    float* to = panels + column / width * rows * width + column % width;
    pack_quad(matrix.from(0, least(column, columns)), rows, columns - column, rows_consecutive, width, to);
  }
}

}  // namespace pragmanet::cpu
