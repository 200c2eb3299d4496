// What makes two runs, or two ranks of one, the same.
#pragma once

#include <optional>

#include "data/data_set.hpp"
#include "io/weights/checkpoint.hpp"

namespace pragmanet {

/// The recipe, and the training samples by their number and labels.
RunIdentity identity_of(const Model& model, const DataSet& data, Index batches);

/// A checksum of all their values.
RunIdentity contents_of(const Samples& samples);

/// Such as "the seed is 2, not 1". A fact that only one side has makes none.
std::optional<std::string> difference(const RunIdentity& found, const RunIdentity& expected);
std::optional<std::string> difference(const Model& found, const Model& expected);

/// Collective. Throws, with the rank and the difference, unless all have rank 0's identity.
void require_same_on_all_ranks(const RunIdentity& own);

}  // namespace pragmanet
