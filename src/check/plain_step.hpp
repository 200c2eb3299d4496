#pragma once

#include <vector>

#include "data/samples.hpp"
#include "nn/model.hpp"

namespace pragmanet::check {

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
