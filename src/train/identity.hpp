// What makes two runs, or two ranks of one, the same.
#pragma once

#include <optional>

#include "data/data_set.hpp"
#include "io/checkpoint.hpp"

namespace pragmanet {

/// The recipe, and the training samples by their number and labels.
Facts facts_of(const Model& model, const DataSet& data, Index batches);

/// Checksums of their values: of a few, and of all if they are in memory.
Facts contents_of(const Samples& samples);

/// Such as "the seed is 2, not 1". A fact that only one side has makes none.
std::optional<std::string> difference(const Facts& found, const Facts& expected);
std::optional<std::string> difference(const Model& found, const Model& expected);

/// Collective. Throws, with the rank and the difference, unless all have rank 0's facts.
void require_same_on_all_ranks(const Facts& own);

}  // namespace pragmanet
