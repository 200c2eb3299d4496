// Choices of a kernel that are made by timing. They change the last bits of a result, so a run keeps to them.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "device/memory.hpp"
#include "device/queue.hpp"
#include "ops/kernel.hpp"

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

/// Small whole numbers, whose sums are the same in any order. Zeros would run faster than real data.
Buffer small_integers(const Device& device, Index count, Scalar scalar);

/// The last few thousand of `count` numbers, as `work` leaves them. They start as zeros.
std::vector<float> end_of_result(const Device& device, void* result, Index count, Scalar scalar,
                                 const std::function<void()>& work);

/// Times work to completion: by the card's clock if it can be read, and otherwise by the host's.
class DeviceClock {
 public:
  explicit DeviceClock(const Device& device) : queue_(Queue::make(device, true)) {}

  double ms_of(const std::function<void()>& work);

 private:
  Queue::Event start_, end_;
  std::unique_ptr<Queue> queue_;
};

}  // namespace pragmanet
