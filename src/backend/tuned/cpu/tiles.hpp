// The few routines that are compiled once for each instruction set. They run on one thread; everything
// else in this folder is portable, and cuts work into pieces for them.
#pragma once

#include <cstdint>
#include <vector>

#include "backend/loops/kernels.hpp"
#include "backend/operation.hpp"

namespace pragmanet::cpu {

/// A matrix seen through an index mapping: element (i, j) is data[rows[i] + columns[j]]. Transposes and
/// the patches of a convolution are all mappings, so nothing is unfolded in memory.
struct MappedMatrix {
  const float* data = nullptr;
  const Index* rows = nullptr;
  const Index* columns = nullptr;

  MappedMatrix from(Index row, Index column) const { return {data, rows + row, columns + column}; }
  MappedMatrix transposed() const { return {data, columns, rows}; }
};

/// What happens to a sum on its way to memory, in this order.
struct Epilogue {
  bool add = false;             ///< Add what the output holds.
  const float* bias = nullptr;  ///< One for each column.
  bool relu = false;
  float slope = 0;  ///< Of a ReLU that leaks.
};

inline constexpr Index kTileRows = 6;

/// c [rows][columns] = epilogue(a [rows][depth] * b [depth][columns]).
struct Block {
  MappedMatrix a;
  const float* b = nullptr;  ///< In panels: [columns / Tiles::width][depth][Tiles::width], padded with zeros.
  float* c = nullptr;        ///< Row i starts at c + c_rows[i].
  const Index* c_rows = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index depth = 0;
  Epilogue epilogue;
};

/// A product of a's and b's elements in which each channel keeps to itself:
///   c[c_rows[i] + channel] = epilogue(sum over k of a(i, k)[channel] * b[b_depth[k] + channel])
struct ChannelBlock {
  MappedMatrix a;
  const float* b = nullptr;
  const Index* b_depth = nullptr;
  float* c = nullptr;
  const Index* c_rows = nullptr;
  Index rows = 0;
  Index channels = 0;
  Index depth = 0;
  Epilogue epilogue;
};

struct SparseEntry {
  std::int32_t index;
  float value;
};

/// For each row r, and each entry e from begin[r] to end[r]:
///   c[c_rows[r] + i] += e.value * b[e.index * b_stride + i]   for i < columns.
struct SparseBlock {
  const SparseEntry* entries = nullptr;
  const std::int32_t* begin = nullptr;
  const std::int32_t* end = nullptr;
  const float* b = nullptr;
  Index b_stride = 1;
  float* c = nullptr;
  const Index* c_rows = nullptr;
  Index rows = 0;
  Index columns = 0;
};

/// Lists the non-zeros of `values` [rows][columns], row by row, as (column, value).
struct Compaction {
  const float* values = nullptr;
  const float* relu_output = nullptr;  ///< If given, a value counts as zero where this is <= 0.
  Index rows = 0;
  Index columns = 0;
  SparseEntry* entries = nullptr;  ///< [capacity + columns]
  Index capacity = 0;
  std::int32_t* starts = nullptr;  ///< [rows + 1]
};

/// The element of a pooling window that won, counted row by row.
using Winner = std::uint8_t;

struct Tiles {
  const char* name;
  Index width;        ///< Columns of the register tile.
  Index depth_block;  ///< The longest stretch of a product's sum that is packed at a time.

  void (*multiply)(const Block&);
  void (*multiply_channels)(const ChannelBlock&);
  void (*multiply_sparse)(const SparseBlock&);
  /// False if there are more than `capacity` non-zeros.
  bool (*compact)(const Compaction&);
  /// One row of an image's output, and one row of its input's gradient, counted through all planes. Pointers
  /// are to the whole image.
  void (*pool_row)(const MaxPool&, const Shape& output, Index row, const float* x, float* y, Winner* winners);
  void (*unpool_row)(const MaxPool&, const Shape& output, Index row, const Winner* winners, const float* dy,
                     float* dx, bool add);
  /// `y` may be `x`.
  void (*activate)(Activation, Index count, const float* x, float* y);
  void (*lstm_cells)(const loops::LstmStep<float>&, Index sample, bool forward);
  /// Does nothing but multiply-adds in registers, and returns the number of operations.
  double (*spin)(Index rounds);
};

/// The tiles that this processor can run, fastest first.
std::vector<const Tiles*> runnable_tiles();

/// Those named by PRAGMANET_ISA, or else the fastest.
const Tiles& chosen_tiles();

}  // namespace pragmanet::cpu
