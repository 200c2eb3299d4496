#pragma once

#include <vector>

#include "core/index.hpp"

namespace pragmanet {

/// Places arrays in one block, where two may share memory if they never live at the same time.
class MemoryPlan {
 public:
  /// Returns the array's number. It has no life yet.
  Index add(Index bytes);

  /// Its life runs from its first use to its last.
  void use(Index array, Index time);

  /// Returns the block's size.
  Index place();

  Index offset(Index array) const { return arrays_[array].offset; }

 private:
  struct Array {
    Index bytes, first, last;
    Index offset = 0;
  };

  std::vector<Array> arrays_;
};

}  // namespace pragmanet
