// The few routines that are compiled once for each instruction set. They run on one thread; everything
// else in this folder is portable, and cuts work into pieces for them.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/operation.hpp"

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
inline constexpr Index kStripRows = 2 * kTileRows;  ///< Of a packed a, which is made in fours.
inline constexpr Index kScratchPitch = 144;         ///< No power of two, or the rows would share cache sets.

/// The distance between a's columns within each four, if it is known. It saves the tile three look-ups in
/// four.
enum class Walk : std::uint8_t { any = 0, adjacent = 1, strips = kStripRows, scratch_rows = kScratchPitch };

/// A matrix in panels of Tiles::width columns: (k, j) is data[j / width * panel_step + k * row_step + j %
/// width]. The last panel must be there in full, whatever its spare columns hold.
struct PanelMatrix {
  const float* data = nullptr;
  Index row_step = 0, panel_step = 0;
};

/// What will be read next, and is fetched into the cache meanwhile. Its columns lie mostly side by side.
struct Ahead {
  MappedMatrix matrix;
  Index rows = 0, columns = 0;
};

/// c [rows][columns] = epilogue(a [rows][depth] * b [depth][columns]).
struct Block {
  MappedMatrix a;
  PanelMatrix b;
  float* c = nullptr;  ///< Row i starts at c + c_rows[i].
  const Index* c_rows = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index depth = 0;
  Epilogue epilogue;
  bool is_cached = false;  ///< c is scratch that lies in the cache.
  Walk walk = Walk::any;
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
  Ahead ahead{};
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
using Argmax = std::uint8_t;

/// A small square or cube of an image, which may hang over its edge.
struct Cell {
  Index corner;          ///< Where its first pixel is, or would be.
  std::uint64_t inside;  ///< A bit for each pixel, row by row.
};

/// The cells of a batch, counted through all its images.
struct Cells {
  const Cell* of_image = nullptr;
  Index per_image = 1;
  Index image_size = 0;
  const Index* offsets = nullptr;  ///< Of a cell's pixels, from its corner.
};

/// One of the five changes of basis in Winograd's F(2, 3), between a cell's pixels and its 4 points an axis.
struct Transform {
  enum class Of : std::uint8_t {
    input,            ///< From 4 pixels an axis,
    filter,           ///< from 3,
    output_gradient,  ///< and from 2.
    output,           ///< To 2 pixels an axis,
    filter_gradient,  ///< and to 3.
  };

  Of what;
  bool volume;
  const float* from;
  float* to;
  Cells cells;
  Range range;  ///< Of the cells. Point p of its i-th is at p * point_step + i * cell_step.
  Index point_step, cell_step;
  Index channels;
  Epilogue epilogue{};  ///< On the way to pixels.
};

/// Max pooling over cells of 2 pixels an axis, whose values lie together: `wide` [cells][pixels][pitch].
struct CellPooling {
  Cells cells;
  Range range;
  Index pixels;
  float* wide;
  Index pitch;
  Index channels;

  // These are [cells][all_channels], from the batch's first cell.
  Index all_channels;
  float* y;
  Argmax* argmaxes;
  const float* dy;
  Epilogue epilogue;  ///< It keeps the order of values, and so may come after the pooling.
};

struct Tiles {
  const char* name;
  Index width;         ///< Columns of the register tile.
  Index depth_block;   ///< The longest stretch of a product's sum that is packed at a time.
  Index sparse_width;  ///< Columns that a sparse product takes at a time.

  void (*multiply)(const Block&);
  void (*transform)(const Transform&);
  void (*multiply_channels)(const ChannelBlock&);
  void (*multiply_sparse)(const SparseBlock&);
  /// False if there are more than `capacity` non-zeros.
  bool (*compact)(const Compaction&);
  /// One row of an image's output, and one row of its input's gradient, counted through all planes. Pointers
  /// are to the whole image.
  void (*pool_row)(const MaxPool&, const Shape& output, Index row, const float* x, float* y,
                   Argmax* argmaxes);
  void (*unpool_row)(const MaxPool&, const Shape& output, Index row, const Argmax* argmaxes, const float* dy,
                     float* dx, bool add);
  void (*pool_cells)(const CellPooling&);
  void (*unpool_cells)(const CellPooling&);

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
