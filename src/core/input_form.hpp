// What a model asks of its samples, whichever format they come in.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/shape.hpp"

namespace pragmanet {

/// What values are divided by, before a model's mean and deviation. docs/data.md gives the rule.
struct Scale {
  enum class Kind : std::uint8_t {
    open,     ///< The data will decide.
    pixels,   ///< It decided that the values run from 0 to about the divisor,
    numbers,  ///< or that they are ready as they are.
    fixed,    ///< The user decided.
    by_type,  ///< Of weights with no record of it: 255 for bytes and pictures, and otherwise 1.
  };

  Kind kind = Kind::open;
  double divisor = 1;

  bool operator==(const Scale&) const = default;
};

/// How a picture is brought to another size.
struct Resizing {
  /// The last two widen as a picture shrinks, as Pillow's do.
  enum class Filter : std::uint8_t { area, bilinear, bicubic };

  Filter filter = Filter::area;
  bool keeps_aspect = false;  ///< The shorter side is fitted, and the ends of the longer are cut off.

  bool operator==(const Resizing&) const = default;
};

/// The headings of a table's columns. Empty if it has none.
struct Headings {
  std::vector<std::string> inputs, answers;

  bool operator==(const Headings&) const = default;
};

}  // namespace pragmanet
