// Images cut into cells: the tiles of Winograd's algorithm, and the windows of the usual pooling.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backend/tuned/cpu/gemm/ahead.hpp"
#include "backend/tuned/cpu/gemm/product.hpp"

namespace pragmanet::cpu {

/// Depth, height and width.
using Axes = std::array<Index, 3>;

inline Axes axes_of(const Shape& shape) { return {shape.depth, shape.height, shape.width}; }
inline Axes padding_of(const Window& window) {
  return {window.depth.before, window.height.before, window.width.before};
}

struct Tiling {
  bool volume;  ///< Otherwise the cells are squares.
  Axes counts;
  Axes before{};   ///< How far the first cell starts before the image.
  Index step = 2;  ///< Pixels from one cell to the next.

  /// The fewest that cover it.
  static Tiling over(const Shape& image, const WinogradForm& form);

  Index count() const { return counts[0] * counts[1] * counts[2]; }
  Index pixels_of(Index side) const { return side * side * (volume ? side : 1); }
  Tiling earlier_by(const Axes& pixels) const;
  /// With so many of its cells along each axis of a larger one.
  Tiling grouped(Index group) const;
};

/// Nothing unless the windows are cells of 2 pixels an axis.
std::optional<Tiling> tiling_of(const MaxPool& pool);

/// The tables behind `Cells`.
class CellGrid {
 public:
  CellGrid(const Shape& image, const Tiling& tiling, Index side);
  /// Each image is one cell, whose pixels lie `step` apart.
  CellGrid(Index pixels, Index step);

  /// For CellPooling. The windows are counted within each cell of `tiling.grouped(group)` in turn.
  static CellGrid windows(const Shape& image, const Tiling& tiling, Index group);
  /// Each image is one such larger cell, and its pixels lie `step` apart, window by window. Cubes are never
  /// grouped.
  static CellGrid by_window(const Tiling& tiling, Index group, Index step);

  /// Lists some channels of those pixels of the cells that no earlier cell has.
  void list_fresh(const float* batch, Range cells, Range channels, Lines& lines) const;

  Cells cells() const { return {cells_.data(), std::ssize(cells_), image_size_, offsets_.data()}; }

 private:
  std::vector<Cell> cells_;
  Offsets offsets_, fresh_;  // The second are positions in the first.
  Index image_size_;
};

/// For each pixel of each cell of a convolution's output, the corner of its patch in the framed input. One
/// that lies outside gets that of the cell's first inside, which is all one to pooling.
Offsets corners_by_cell(const Conv& op, const Tiling& tiling);

}  // namespace pragmanet::cpu
