#pragma once

#include <cstdint>

#include "nn/model.hpp"
#include "train/execution.hpp"

namespace pragmanet::check {

/// Compares each layer's kernels, and then a whole step, with `loops` in double precision. The seed chooses
/// the batch, its slices, fusion, and how many of the execution's devices take part. Throws at a
/// disagreement.
void check_network(const Model& model, Execution execution, std::uint64_t seed);

}  // namespace pragmanet::check
