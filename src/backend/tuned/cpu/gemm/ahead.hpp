#pragma once

#include <utility>

#include "backend/tuned/cpu/tiles.hpp"
#include "backend/tuned/cpu/vector.hpp"

namespace pragmanet::cpu {

/// A list of cache lines for `Block::ahead`. What doesn't fit is left to the processor.
class Lines {
 public:
  std::span<const float* const> listed() const { return {lines_, end_}; }
  void clear() { end_ = lines_; }

  void add(const float* first, Index floats) {
    const Index count = least(ceil_div(floats, kLine), std::end(lines_) - end_);
    for (Index i = 0; i < count; ++i) end_[i] = first + i * kLine;
    end_ += count;
  }

  /// Part `which` of `parts` of an array.
  void add(const float* array, Range floats, Index which, Index parts) {
    const Range part = floats.part(which, parts);
    add(array + part.begin, part.size());
  }

  void add(const Ahead& ahead) {
    const Index per_row = ceil_div(ahead.columns, kLine);
    if (per_row == 0) return;
    const Index rows = least(ahead.rows, (std::end(lines_) - end_) / per_row);
    const float** const to = std::exchange(end_, end_ + rows * per_row);
    for (Index i = 0; i < per_row; ++i) {
      const Index column = ahead.matrix.columns[i * kLine];
      for (Index row = 0; row < rows; ++row)
        to[row * per_row + i] = ahead.matrix.data + (ahead.matrix.rows[row] + column);
    }
  }

 private:
  const float* lines_[4096];
  const float** end_ = lines_;
};

/// A part of a matrix, turned so that its columns run along memory.
inline Ahead ahead_of(const MappedMatrix& matrix, Range rows, Range columns) {
  const MappedMatrix part = matrix.from(rows.begin, columns.begin);
  const bool turned = rows.size() > 1 && part.rows[1] == part.rows[0] + 1;
  return turned ? Ahead{part.transposed(), columns.size(), rows.size()}
                : Ahead{part, rows.size(), columns.size()};
}

/// Part `which` of `parts` of its rows.
inline Ahead part_of(const Ahead& ahead, Index which, Index parts) {
  const Range rows = Range{0, ahead.rows}.part(which, parts);
  return {ahead.matrix.from(rows.begin, 0), rows.size(), ahead.columns};
}

}  // namespace pragmanet::cpu
