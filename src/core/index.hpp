// Whole-number arithmetic for sizes and for cutting work into pieces.
#pragma once

#include <cstdint>

namespace pragmanet {

using Index = std::int64_t;

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index multiple) { return ceil_div(value, multiple) * multiple; }

template <class T>
constexpr Index bytes_of(Index count) {
  return count * static_cast<Index>(sizeof(T));
}

/// The half-open interval [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  constexpr Index size() const { return end - begin; }

  /// One of `parts` consecutive pieces whose sizes differ by at most one, the larger ones first.
  constexpr Range part(Index which, Index parts) const {
    const auto edge = [&](Index i) {
      const Index extra = size() % parts;
      return begin + i * (size() / parts) + (i < extra ? i : extra);
    };
    return {edge(which), edge(which + 1)};
  }

  /// One of the consecutive pieces of `length`; only the last can be shorter.
  constexpr Range block(Index which, Index length) const {
    const Index first = begin + which * length;
    return {first, first + length < end ? first + length : end};
  }
};

}  // namespace pragmanet
