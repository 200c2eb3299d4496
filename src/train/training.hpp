// The loop over epochs and batches.
#pragma once

#include <vector>

#include "train/events.hpp"
#include "train/replicas.hpp"

namespace pragmanet {

/// An epoch as batches of `size`; the last takes what remains.
std::vector<Range> batches_of_size(Index images, Index size);

/// An epoch as exactly `count` batches, whose sizes differ by at most one.
std::vector<Range> equal_batches(Index images, Index count);

/// Trains on the replicas' images. Throws at the first loss that isn't finite.
void train(Replicas& replicas, const Recipe& recipe, const std::vector<Range>& batches,
           const std::vector<Observer*>& observers);

}  // namespace pragmanet
