// The loop over epochs and batches.
#pragma once

#include <vector>

#include "train/evaluation.hpp"
#include "train/events.hpp"
#include "train/replicas/replicas.hpp"

namespace pragmanet {

/// An epoch as batches of the recipe's size. The last takes what remains; but batch norm can't do with a few
/// samples, so if that is under half a batch, the last two share theirs evenly.
std::vector<Range> batches_for(const Model& model, Index images);

/// An epoch as exactly `count` batches, whose sizes differ by at most one.
std::vector<Range> equal_batches(Index images, Index count);

/// A permutation of the samples.
std::vector<std::int32_t> epoch_order(const Samples& samples, const Recipe& recipe, Index epoch);

/// Any samples to test on: after the last epoch, and after each `every` epochs unless that is 0.
struct Testing {
  const Samples& samples;
  const char* name;
  Index every = 0;
  const Samples* second = nullptr;  ///< Scored whenever those are, but only to be reported.
};

/// Where a run starts, and how it is kept from being lost.
struct Checkpointing {
  Position start;
  Index save_every = 0;             ///< Steps, besides the end of each epoch; or 0.
  std::function<bool()> must_stop;  ///< Asked after every step.
  /// It is `at_rest` after an epoch, or when the run ends.
  std::function<void(const Position&, bool at_rest)> save;
};

/// Follows the model's recipe, and returns the last test, or nothing if it had to stop. Throws at the first
/// loss that isn't finite, and at the end of a run that has blown up.
std::optional<Evaluation> train(Replicas& replicas, const Samples& samples, const std::vector<Range>& batches,
                                const Testing& testing, const Checkpointing& checkpointing,
                                const std::vector<Observer*>& observers);

}  // namespace pragmanet
