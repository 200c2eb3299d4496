// Packing waits for memory, not for arithmetic, so four lanes serve every instruction set.
#include "backend/tuned/cpu/gemm/product.hpp"

#include "backend/tuned/cpu/vector.hpp"
#include "device/host/transpose.hpp"

namespace pragmanet::cpu {
namespace {

using Quad = Vector<float, 4>;

bool consecutive(const Index* offsets, Index count) {
  for (Index i = 1; i < count; ++i) {
    if (offsets[i] != offsets[0] + i) return false;
  }
  return true;
}

/// Whether the columns lie in unbroken runs of `length`.
bool in_runs(const Index* offsets, Index count, Index length) {
  for (Index first = 0; first < count; first += length) {
    if (!consecutive(offsets + first, length)) return false;
  }
  return true;
}

/// For columns that lie in runs of N: reads each row in one sweep.
template <Index N>
void copy_rows(const MappedMatrix& matrix, Index rows, Index columns, const Panels& panels) {
  constexpr Index kRowsAhead = 4;  // Rows may lie pages apart, where the processor doesn't prefetch.
  const auto [data, width, panel_rows] = panels;
  for (Index row = 0; row < rows; ++row) {
    const float* from = matrix.data + matrix.rows[row];
    const float* ahead = matrix.data + matrix.rows[least(row + kRowsAhead, rows - 1)];
    float* to = data + row * width;
#pragma GCC unroll 1
    for (Index first = 0, i = 0; first < columns; first += N) {
      const Index column = matrix.columns[first];
      __builtin_prefetch(ahead + column);
      __builtin_memcpy(to + i, from + column, N * sizeof(float));
      i += N;
      if (i == width) i = 0, to += panel_rows * width;
    }
  }
}

/// Four columns whose rows are consecutive in memory, transposed in registers. Returns the rows done.
Index transpose_quad(const MappedMatrix& matrix, Index rows, Index width, float* to) {
  const float* const from = matrix.data + matrix.rows[0];
  const float *a = from + matrix.columns[0], *b = from + matrix.columns[1];
  const float *c = from + matrix.columns[2], *d = from + matrix.columns[3];
  Index row = 0;
  for (; row + 4 <= rows; row += 4)
    transpose_four(a + row, b + row, c + row, d + row, to + row * width, width);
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
  } else if (columns >= 4) {
    const Index a = matrix.columns[0], b = matrix.columns[1], c = matrix.columns[2], d = matrix.columns[3];
    for (; row < rows; ++row) {
      const float* from = matrix.data + matrix.rows[row];
      store(to + row * width, Quad{from[a], from[b], from[c], from[d]});
    }
  }
  for (; row < rows; ++row) {
    for (Index i = 0; i < 4; ++i) {
      to[row * width + i] = i < columns ? matrix.data[matrix.rows[row] + matrix.columns[i]] : 0;
    }
  }
}

}  // namespace

void pack_panels(const MappedMatrix& matrix, Index rows, Index columns, const Panels& panels) {
  if (rows == 0) return;
  const Index width = panels.width;
  Index column = 0;
  const auto copy_runs = [&]<Index N>() {
    if (column > 0 || width % N != 0 || !in_runs(matrix.columns, columns / N * N, N)) return;
    column = columns / N * N;
    copy_rows<N>(matrix, rows, column, panels);
  };
  copy_runs.operator()<16>();
  copy_runs.operator()<12>();
  copy_runs.operator()<4>();
  const bool rows_consecutive = consecutive(matrix.rows, rows);
  for (; column < round_up(columns, width); column += 4) {
    float* to = panels.data + column / width * panels.rows * width + column % width;
    pack_quad(matrix.from(0, least(column, columns)), rows, columns - column, rows_consecutive, width, to);
  }
}

}  // namespace pragmanet::cpu
