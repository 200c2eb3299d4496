// Choices of a kernel that are made by timing. They change the last bits of a result, so a run keeps to them.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/index.hpp"

namespace pragmanet {

/// What was chosen for each matrix product, in the back end's own words.
using TileChoices = std::map<std::string, std::string>;

/// One is shared by all the devices of a run.
struct Tuning {
  TileChoices used;   ///< By this run so far, or by the one that it resumes.
  TileChoices known;  ///< From earlier runs on such a card.
  /// Keeps a new choice for later runs. Without it nothing is timed, since the next run might choose
  /// otherwise.
  std::function<void(const TileChoices&)> keep;
};

/// Which of `count` candidates is fastest, in the median of a few interleaved rounds. The first is the
/// default, and another must beat it by more than noise would.
Index fastest_of(Index count, const std::function<double(Index)>& ms_of);

}  // namespace pragmanet
