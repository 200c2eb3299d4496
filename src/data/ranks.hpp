#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "core/index.hpp"

namespace pragmanet {

/// The processes that load the same data at the same time, and so can share a pass over it.
struct Ranks {
  Index own = 0, count = 1;
  std::vector<std::string> (*gather)(std::string_view) = nullptr;  ///< Everyone's bytes, on all.

  Range share_of(Index samples) const { return Range{0, samples}.part(own, count); }

  /// Each has filled in its share of the values, and all get the whole.
  template <class T>
  void complete(std::vector<T>& values) const {
    if (count == 1) return;
    const Range mine = share_of(std::ssize(values));
    std::string all;
    for (const std::string& part :
         gather({reinterpret_cast<const char*>(values.data() + mine.begin), mine.size() * sizeof(T)}))
      all += part;
    if (all.size() != values.size() * sizeof(T)) throw Error("the ranks do not all see the same data set");
    std::memcpy(values.data(), all.data(), all.size());
  }
};

}  // namespace pragmanet
