// A convolution of 3 taps an axis by Winograd's algorithm, with 4/9 of the multiplications, or 8/27 in a
// volume. A block of cells is transformed, each of its 16 or 64 points takes one matrix product over the
// channels, and the result is transformed back, all within the cache.
#pragma once

#include "backend/tuned/cpu/conv/cells.hpp"

namespace pragmanet::cpu {

inline bool is_volume(const Conv& op) { return op.window.depth.size > 1; }

/// Whether it can be done, and would pay.
bool suits_winograd(const Conv& op);

/// The forward pass; or the data gradient, which is a convolution of dy with the filters flipped.
class Winograd {
 public:
  /// The tiling is that of what is written. Its scratch arrays follow whatever `workspace` already holds.
  Winograd(const Tiles& tiles, const Conv& op, const Tiling& tiling, bool backward, Arena workspace);

  Index workspace_bytes() const { return workspace_bytes_; }

  Cells written_cells() const { return writes_.cells(); }

  Index transformed_size() const { return round_up(columns_, block_columns_) * points_ * depth_; }
  void transform_filters(const float* w, float* transformed, std::byte* workspace) const;

  struct Job {
    Index samples;
    const float* from;
    const float* filters;  ///< Transformed.
    float* to;
    Epilogue epilogue;
    Argmax* argmaxes = nullptr;  ///< If given, only each cell's largest value is written.
  };

  void run(const Job& job, std::byte* workspace) const;

 private:
  void write(const Job& job, Range cells, Range columns, const float* sums, float* wide) const;

  const Tiles& tiles_;
  Tiling tiling_;
  Index points_, depth_, columns_;  // The last two are the channels that are read, and written.
  Index block_cells_, block_columns_;
  Index input_step_, sum_step_;  // From one point to the next.
  CellGrid reads_, writes_, filter_, wide_cells_;
  Offsets filter_rows_, filter_columns_, input_rows_, input_depth_, sum_rows_;
  PerThread<float> panel_, inputs_, sums_, wide_;
  Index workspace_bytes_;
};

/// The weight gradient. Here each point's product sums over the cells.
class WinogradGradient {
 public:
  WinogradGradient(const Tiles& tiles, const Conv& op, Index slice);

  Index workspace_bytes() const { return workspace_bytes_; }

  void run(Index samples, const float* x, const float* dy, float* dw, bool add, std::byte* workspace) const;

 private:
  Index chunks_for(Index samples) const;

  const Tiles& tiles_;
  Conv op_;
  Tiling tiling_;
  Index points_, side_, block_cells_;  // A piece has at most `side_` filters and channels.
  Index blocks_;
  CellGrid x_cells_, dy_cells_, filter_;
  Offsets places_, rows_;
  PerThread<float> scratch_;
  Index partial_sums_, workspace_bytes_;
};

}  // namespace pragmanet::cpu
