// Index mappings, which turn a convolution into a matrix product without unfolding anything.
#pragma once

#include <cstdint>

namespace pragmanet::gpu {

/// What one index contributes to an element. The element lies at the sum of its two indices' offsets, unless
/// their bits meet, and then it is zero. A pixel has a bit for each filter plane, row and column that would
/// fall off the image there, and a filter's element has the bits of its own.
struct Place {
  std::int32_t offset = 0;
  std::uint32_t bits = 0;
};

inline constexpr int kPlaceBits = 30;  ///< Two are left to tell rows and depths from what lies beyond.
inline constexpr std::uint32_t kNowhere = ~0U;

/// The places of an index: a table of `period` entries, which repeats `stride` further on, as for each image.
struct alignas(16) Axis {
  static constexpr std::int32_t kNoTable = -1;  ///< Stands for one entry of zeros.

  std::int32_t table = kNoTable;  ///< Its start in the mapping's places.
  std::int32_t period = 1;
  std::int32_t stride = 0;
  std::uint32_t reciprocal = 0;  ///< (2^32 - 1) / period, since a GPU has no integer division.
};

/// One operand: its lines are a's rows or b's columns.
struct OperandMapping {
  Axis lines, depth;
  bool in_quads = false;  ///< Along its contiguous axis, the elements of each 16 bytes are aligned and alike.
};

/// An operand that is unpooled as it is read. Its offsets are those of 2 x 2 windows, which leaves their two
/// low bits for the row and column within one. Where both indices have a bit, the sum carries to the next
/// window.
struct Windows {
  static constexpr int kRow = 2, kColumn = 1;

  std::int32_t down = 0, across = 0;  ///< From one to the next.
};

/// Lives on the device, followed by its tables.
struct Mapping {
  OperandMapping a, b;
  Axis c_rows;  ///< In a pooled product, a row with bits lies in the border.
  Windows a_windows;

  /// Indices from `count` on are nowhere.
  [[gnu::always_inline]] Place place(const Axis& axis, int index, int count) const {
    using Pair [[gnu::vector_size(sizeof(Place))]] = std::int32_t;  // One load, into two registers.
    auto round = static_cast<int>(std::uint64_t{static_cast<std::uint32_t>(index)} * axis.reciprocal >> 32);
    int rest = index - round * axis.period;
    if (rest >= axis.period) {  // The reciprocal is rounded down, so the quotient can be one short.
      ++round;
      rest -= axis.period;
    }
    Pair found{};
    if (axis.table != Axis::kNoTable) found = reinterpret_cast<const Pair*>(this + 1)[axis.table + rest];
    return {found[0] + round * axis.stride, index < count ? static_cast<std::uint32_t>(found[1]) : kNowhere};
  }
};

}  // namespace pragmanet::gpu
