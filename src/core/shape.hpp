#pragma once

#include "core/index.hpp"

namespace pragmanet {

/// The shape of one sample. In memory a batch is [sample][depth][height][width][channels]. An image has a
/// depth of 1, and a sequence a height of 1 too.
struct Shape {
  Index channels = 1;
  Index height = 1;
  Index width = 1;
  Index depth = 1;

  constexpr Index pixels() const { return depth * height * width; }
  constexpr Index size() const { return channels * pixels(); }
  /// The size, safe from overflow.
  constexpr double volume() const { return 1.0 * channels * depth * height * width; }
  constexpr Shape with_channels(Index count) const { return {count, height, width, depth}; }
  bool operator==(const Shape&) const = default;
};

/// How many of `size` places, `step` apart from `first` on, lie in [least, most). The first is below `most`.
constexpr Index elements_within(Index first, Index size, Index step, Index least, Index most) {
  const Index to_least = first < least ? least - first : 0, to_most = most - first;
  const Index begin = step == 1 ? to_least : ceil_div(to_least, step),
              end = step == 1 ? to_most : ceil_div(to_most, step);
  return (end < size ? end : size) - begin;
}

/// How a window moves along one axis.
struct Slide {
  Index size = 1;
  Index stride = 1;
  Index before = 0, after = 0;  ///< Padding.
  Index dilation = 1;           ///< The distance between the window's elements.
  Index overhang = 0;           ///< Of the last window beyond the padding, where pooling rounds up.

  constexpr Index span() const { return (size - 1) * dilation + 1; }

  /// How many places the window takes. It must fit at least once.
  constexpr Index positions(Index extent) const {
    return (before + extent + after + overhang - span()) / stride + 1;
  }

  /// Where an element of the window at `position` falls, which may be outside.
  constexpr Index pixel(Index position, Index element = 0) const {
    return position * stride + element * dilation - before;
  }

  /// How many elements of the window at `position` fall on the input or, `with_padding`, on that too.
  constexpr Index elements_on(Index position, Index extent, bool with_padding = false) const {
    return elements_within(pixel(position), size, dilation, with_padding ? -before : 0,
                           extent + (with_padding ? after : 0));
  }

  bool operator==(const Slide&) const = default;
};

struct Window {
  constexpr Window() = default;
  constexpr Window(const Slide& depth, const Slide& height, const Slide& width)
      : depth(depth), height(height), width(width) {}

  /// A square, with a border on every side.
  constexpr Window(Index size, Index stride, Index padding)
      : height{size, stride, padding, padding}, width(height) {}

  constexpr Index elements() const { return depth.size * height.size * width.size; }
  constexpr bool is_dilated() const {
    return depth.dilation > 1 || height.dilation > 1 || width.dilation > 1;
  }
  constexpr Shape shape(Index channels) const { return {channels, height.size, width.size, depth.size}; }

  constexpr Shape positions(const Shape& input, Index channels) const {
    return {channels, height.positions(input.height), width.positions(input.width),
            depth.positions(input.depth)};
  }

  constexpr Shape padded(const Shape& input) const {
    return {input.channels, height.before + input.height + height.after,
            width.before + input.width + width.after, depth.before + input.depth + depth.after};
  }

  bool operator==(const Window&) const = default;

  Slide depth, height, width;
};

}  // namespace pragmanet
