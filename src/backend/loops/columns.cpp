#include <algorithm>

#include "backend/loops/backend.hpp"

namespace pragmanet::loops {
namespace {

/// Row r of y [parts][columns] gets the sum of every parts-th row of x from r on, so neighbours read side by
/// side.
void fold(int device, Index rows, Index columns, const float* x, Index parts, float* y, bool add) {
  const Index width = parts * columns, count = rows * columns;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < width; ++i) {
    float sum = add ? y[i] : 0;
    for (Index at = i; at < count; at += width) sum += x[at];
    y[i] = sum;
  }
}

}  // namespace

void sum_columns(int device, Index rows, Index columns, const float* x, float* scratch, float* sums,
                 bool add) {
  constexpr Index kShortSum = 64;
  // Each stage takes at most half of the scratch that is left.
  for (Index room = kColumnScratch / 2; rows > kShortSum && room >= 2 * columns; room /= 2) {
    const Index parts = std::min(ceil_div(rows, kShortSum), room / columns);
    fold(device, rows, columns, x, parts, scratch, false);
    x = scratch;
    rows = parts;
    scratch += room;
  }
  fold(device, rows, columns, x, 1, sums, add);
}

}  // namespace pragmanet::loops
