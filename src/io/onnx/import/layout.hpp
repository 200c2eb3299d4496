#pragma once

#include <optional>

#include "io/onnx/schema.hpp"

namespace pragmanet::onnx_io {

/// Where a tensor's elements lie in some memory. Reshaping, transposing and slicing change only this.
struct Layout {
  struct Step {
    Index size, stride;
    bool operator==(const Step&) const = default;
  };
  /// Loops that visit elements in order, outermost first. None has a size of 1, and no two could be one.
  using Nest = std::vector<Step>;

  Extents extents;
  Nest nest;
  Index offset = 0;

  /// With no gaps, and the axes lying in this order, outermost first. By default that is their own.
  static Layout dense(const Extents& extents, Extents order = {});
  static Layout of_axes(const std::vector<Nest>& axes, Index offset);

  /// Each axis's own loops, or nothing if a loop straddles two.
  std::optional<std::vector<Nest>> axes() const;

  /// Repeated to these extents, by NumPy's rule. It must have `axes`.
  Layout expanded(const Extents& to) const;

  /// The order in which the axes lie, as far as they have one.
  Extents order() const;

  /// Whether it has each of so many places once, in whatever order.
  bool fills(Index places) const;

  std::vector<Index> places() const;
  Index rank() const { return std::ssize(extents); }
  bool operator==(const Layout&) const = default;
};

/// 0, 1, 2...
Extents counting(Index count);

/// Item i of the result is items[order[i]].
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Extents& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const Index i : order) result.push_back(items[i]);
  return result;
}

/// Throws if an extent is negative, or there are too many axes or elements.
Index volume_of(const Extents& extents);

/// NumPy's rule, which lines up the last axes.
Extents broadcast(Extents a, Extents b);

/// "[2, 3]"
std::string text_of(const Extents& extents);

}  // namespace pragmanet::onnx_io
