// The few routines that are compiled once for each instruction set. They run on one thread; everything
// else in this folder is portable, and cuts work into pieces for them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/tuned/cpu/vector.hpp"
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
  bool add = false;              ///< Add what the output holds.
  const float* scale = nullptr;  ///< One for each column,
  const float* bias = nullptr;   ///< and likewise.
  Index joined = 0;              ///< Unless it is 0, add the tensor that lies so many floats from the output.
  bool relu = false;
  float slope = 0;                   ///< Of a ReLU that leaks,
  float most = Rescale::kUnbounded;  ///< or the bound of one that doesn't.
  bool streams = false;              ///< See `should_stream`.

  /// For the columns from this one on.
  Epilogue from(Index column) const {
    Epilogue moved = *this;
    if (scale) moved.scale += column;
    if (bias) moved.bias += column;
    return moved;
  }
};

inline constexpr float kExpReach = 80;  ///< The tiles' exponential levels off this far from 0.
inline constexpr Index kTileRows = 6;
inline constexpr Index kLine = 16;                  ///< Floats in a cache line.
inline constexpr Index kSweepAhead = 1024;          ///< How many floats ahead a plain sweep fetches.
inline constexpr Index kStripRows = 2 * kTileRows;  ///< Of a packed a, which is made in fours.
inline constexpr Index kScratchPitch = 144;         ///< No power of two, or the rows would share cache sets.

/// The distance between a's columns within each four, if it is known. It saves the tile three look-ups in
/// four. The rows of b then lie a tile's width apart, or with `scratch_rows` as a's columns do.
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
  // NOLINTNEXTLINE(readability-redundant-member-init): the braces let a caller leave it out.
  std::span<const float* const> ahead{};  ///< Lines that are fetched into the cache meanwhile.
};

inline constexpr Index kLongestStretch =
    16;  ///< Its pixels stay in the cache while a tile crosses the channels.
inline constexpr Index kSlidingStretch = 7;  ///< With a row of 7 weights, it fits in 16 registers.

/// Pixels of a row that all meet the same elements of a depthwise filter. Offsets count floats.
struct Stretch {
  struct Tap {
    Index from, weight;
  };

  Index from, to;  ///< Of its first pixel, in an image. A tap reads at `from + tap.from`.
  Index pixels;
  Range taps;
  Range inside;  ///< Under a sliding window: the pixels from `from` on that are no padding.
};

/// For each pixel of each stretch, channel by channel: to = epilogue(the sum over its taps of from *
/// weights). Or else, for the gradient: weights += from * to.
struct Stencil {
  std::span<const Stretch> stretches;
  const Stretch::Tap* taps;
  Index from_step, to_step;  ///< Between a stretch's pixels.
  Index channels;
  const float* from;
  float* to;
  float* weights;
  Epilogue epilogue;
  Scout scout;  ///< Of `from`.
  /// If this is 3, 5 or 7, a tap is a row of so many weights, which slides along the pixels in steps of one.
  Index window;
  Index weight_step;  ///< Along that row.
};

/// An activation whose gradient follows from its input.
struct Gate {
  enum class Kind : std::uint8_t { bounds, silu, hard_swish };
  static constexpr float kOpen = std::numeric_limits<float>::quiet_NaN();  ///< Nothing lies beyond it.

  Kind kind = Kind::bounds;
  float least = kOpen, most = kOpen;
};

/// Some rows of one of batch norm's four sweeps, for y = gate(norm(x) + joined).
struct NormSweep {
  enum class Of : std::uint8_t { sum_values, normalise, sum_gradients, data_gradient };

  Of what;
  loops::NormPass<float> pass;
  Gate gate;
  const float* joined = nullptr;
  /// With a join, `sum_gradients` writes the gradient of the gate's input here, and adds it to `also`.
  float *passed = nullptr, *also = nullptr;
  bool streams = false;
  Range rows{};
  float* sums = nullptr;  ///< [2][channels]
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

/// Winograd's F(outputs, taps), along each axis of a square or a cube.
struct WinogradForm {
  Index outputs, taps;
  bool volume = false;

  constexpr Index side() const { return outputs + taps - 1; }
  bool operator==(const WinogradForm&) const = default;
};

inline constexpr std::array kWinogradForms{WinogradForm{2, 3}, WinogradForm{2, 3, true}, WinogradForm{4, 3},
                                           WinogradForm{4, 5}};
inline constexpr Index kMostWinogradChannels = 4096;

/// One of the five changes of basis between a cell's pixels and its `side` points an axis.
struct Transform {
  enum class Of : std::uint8_t {
    input,            ///< From `side` pixels an axis,
    filter,           ///< from `taps`,
    output_gradient,  ///< and from `outputs`.
    output,           ///< To `outputs` pixels an axis,
    filter_gradient,  ///< and to `taps`.
  };

  Of what;
  WinogradForm form;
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
  Cells cells;  ///< Their corners are in the output.
  Range range;
  Index pixels;
  float* wide;
  Index pitch;
  Index channels;

  float* y;
  Argmax* argmaxes;
  const float* dy;
  Epilogue epilogue;  ///< It keeps the order of values, and so may come after the pooling.
};

/// Some windows of one image, for a convolution that is pooled at once; or else its weight gradient.
struct PooledPatches {
  const float* framed;
  const Index* corners;  ///< [windows][pixels] of the patches. One outside the image repeats one inside.
  Index pixels;
  const Index* taps;
  Index tap_count;
  Index filters, pitch;  ///< The pitch is whole vectors.
  Range windows;
  float* weights;    ///< [taps + 1][pitch], ending in the bias. Or their gradient, which is added to.
  float* y;          ///< [windows][filters], or its gradient.
  Argmax* argmaxes;  ///< [windows][pitch]
  Epilogue activation;
};

struct Bf16Unit;

struct Tiles {
  /// The widest vectors that a plain loop may be compiled for.
  enum class Level : std::uint8_t { baseline, avx2, avx512 };

  const char* name;
  Level level;
  Index lanes;
  Index width;         ///< Columns of the register tile.
  Index depth_block;   ///< The longest stretch of a product's sum that is packed at a time.
  Index column_block;  ///< With that depth, so many columns fit in the second-level cache.
  Index sparse_width;  ///< Columns that a sparse product takes at a time.

  void (*multiply)(const Block&);
  /// It fetches ahead of `streamed`.
  float (*dot)(Index count, const float* streamed, const float* cached);
  void (*transform)(const Transform&);
  void (*apply_stencil)(const Stencil&);
  void (*stencil_gradient)(const Stencil&);
  /// out [count] = epilogue(the sum, in order, of `chunks` arrays that lie `stride` apart).
  void (*add_chunks)(const float* first, Index chunks, Index stride, Index count, const Epilogue&,
                     float* out);
  void (*sweep_norm)(const NormSweep&);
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
  void (*pool_patches)(const PooledPatches&);
  void (*pooled_patches_gradient)(const PooledPatches&);

  /// `y` may be `x`.
  void (*activate)(Activation, Index count, const float* x, float* y);
  /// out = gate(x); or, if dy is given, the gradient of x.
  void (*gate)(Gate, Index count, const float* x, const float* dy, float* out, bool add);
  void (*gelu)(bool by_tanh, Index count, const float* x, const float* dy, float* out, bool add);
  /// Likewise for Mish.
  void (*mish)(Index count, const float* x, const float* dy, float* out, bool add);
  float (*largest)(Index count, const float* values);
  /// Makes each value exp(value - shift), and returns their sum.
  float (*exponentials)(Index count, float shift, float* values);
  void (*lstm_cells)(const loops::LstmStep<float>&, Index sample, bool forward);
  /// Does nothing but multiply-adds in registers, and returns the number of operations.
  double (*spin)(Index rounds);

  const Bf16Unit* bf16 = nullptr;  ///< If it is given, every `Product` runs on it.
};

/// The tiles that this processor can run, fastest first.
std::vector<const Tiles*> runnable_tiles();

/// Those named by PRAGMANET_ISA, or else the fastest.
const Tiles& chosen_tiles();

}  // namespace pragmanet::cpu
