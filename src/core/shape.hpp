#pragma once

#include "core/index.hpp"

namespace pragmanet {

/// The shape of one sample. In memory a batch is [sample][height][width][channels].
struct Shape {
  Index channels = 1;
  Index height = 1;
  Index width = 1;

  constexpr Index pixels() const { return height * width; }
  constexpr Index size() const { return channels * pixels(); }
  bool operator==(const Shape&) const = default;
};

/// A square window that slides over an image with a border on every side.
struct Window {
  Index size = 1;
  Index stride = 1;
  Index padding = 0;

  /// How many places the window takes along an axis, rounding down. It must fit at least once.
  constexpr Index positions(Index extent) const { return (extent + 2 * padding - size) / stride + 1; }
  constexpr Index area() const { return size * size; }
};

}  // namespace pragmanet
