#include "nn/memory_plan.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "device/memory.hpp"

namespace pragmanet {

Index MemoryPlan::add(Index bytes) {
  arrays_.push_back({round_up(bytes, Arena::kAlignment), std::numeric_limits<Index>::max(),
                     std::numeric_limits<Index>::min()});
  return std::ssize(arrays_) - 1;
}

void MemoryPlan::use(Index array, Index time) {
  arrays_[array].first = std::min(arrays_[array].first, time);
  arrays_[array].last = std::max(arrays_[array].last, time);
}

/// The largest first, each in the lowest gap that is free for all its life.
Index MemoryPlan::place() {
  std::vector<Index> order(arrays_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index i) { return std::pair(-arrays_[i].bytes, i); });
  std::vector<const Array*> placed;  // By offset.
  Index size = 0;
  for (const Index i : order) {
    Array& array = arrays_[i];
    for (const Array* other : placed) {
      if (other->last < array.first || other->first > array.last) continue;
      if (other->offset >= array.offset + array.bytes) break;
      array.offset = std::max(array.offset, other->offset + other->bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, array.offset, {}, &Array::offset), &array);
    size = std::max(size, array.offset + array.bytes);
  }
  return size;
}

}  // namespace pragmanet
