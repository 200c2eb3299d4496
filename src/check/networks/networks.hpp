#pragma once

#include <cstdint>

#include <vector>
#include "data/samples.hpp"
#include "nn/model.hpp"
#include "train/execution.hpp"

namespace pragmanet::check {

/// Compares each layer's kernels, and then a whole step, with `loops` in double precision. The seed chooses
/// the batch, its slices, fusion, and how many of the execution's devices take part. Throws at a
/// disagreement.
void check_network(const Model& model, Execution execution, std::uint64_t seed);

/// A small graph of any layers, in one to three dimensions, with shapes that fill no tile. The same seed
/// gives the same model.
Model random_model(std::uint64_t seed);

struct PlainStep {
  double loss = 0;
  std::vector<double> gradient;  ///< In the graph's flat layout.
};

/// The batch of all the samples, shared among so many devices, by `loops` in float or double. Each tensor
/// has memory of its own, so it shares no plan with the network that it is compared with.
template <class T>
PlainStep plain_step(const Model& model, const std::vector<float>& weights, const Samples& samples,
                     Index devices, Index step);

}  // namespace pragmanet::check
