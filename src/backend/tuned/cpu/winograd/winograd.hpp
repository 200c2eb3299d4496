// A convolution by Winograd's algorithm, with as little as a quarter of the multiplications for 3 x 3
// filters, and a sixth for 5 x 5. A block of cells is transformed, each of a cell's points takes one matrix
// product over the channels, and the result is transformed back, all within the cache.
#pragma once

#include "backend/tuned/cpu/conv/cells.hpp"

namespace pragmanet::cpu {

/// The form that should be fastest, or nothing if that is a direct convolution.
std::optional<WinogradForm> choose_winograd(const Conv& op, const Request& request);

/// Of a pass whose cells are these.
Effort winograd_effort(const Conv& op, const WinogradForm& form, const Tiling& tiling);

/// The forward pass; or the data gradient, which is a convolution of dy with the filters flipped.
class Winograd {
 public:
  /// Given the windows of a pooling, it writes only the largest value in each.
  Winograd(const Tiles& tiles, const Conv& op, const WinogradForm& form, bool backward,
           const std::optional<Tiling>& windows = {});

  Index workspace_bytes() const { return workspace_bytes_; }

  Effort effort() const { return effort_; }

  Index transformed_size() const { return round_up(columns_, block_columns_) * points_ * depth_; }
  void transform_filters(const float* w, float* transformed, std::byte* workspace) const;

  struct Job {
    Index samples;
    const float* from;
    const float* filters;  ///< Transformed.
    float* to;
    Epilogue epilogue;
    Argmax* argmaxes = nullptr;  ///< For pooling.
  };

  void run(const Job& job, std::byte* workspace) const;

 private:
  void write(const Job& job, Range cells, Range columns, const float* sums, float* wide) const;

  const Tiles& tiles_;
  WinogradForm form_;
  Tiling tiling_;
  Effort effort_;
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
  WinogradGradient(const Tiles& tiles, const Conv& op, const WinogradForm& form, Index slice);

  Index workspace_bytes() const { return workspace_bytes_; }

  Effort effort() const { return winograd_effort(op_, form_, tiling_); }

  void run(Index samples, const float* x, const float* dy, float* dw, bool add, std::byte* workspace) const;

 private:
  Index chunks_for(Index samples) const;

  const Tiles& tiles_;
  Conv op_;
  WinogradForm form_;
  Tiling tiling_;
  Index points_, side_, block_cells_;  // A piece has at most `side_` filters and channels.
  Index blocks_;
  CellGrid x_cells_, dy_cells_, filter_;
  Offsets places_, rows_;
  PerThread<float> scratch_;
  Index partial_sums_, workspace_bytes_;
};

}  // namespace pragmanet::cpu
