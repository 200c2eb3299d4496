#pragma once

#include "data/samples.hpp"
#include "nn/model.hpp"

namespace pragmanet {

/// Sets the filters of each layer that is to start by whitening, so that its outputs are uncorrelated and
/// have a mean square of 1 on these samples. Any second half of the filters is the negative of the first.
void whiten(const Model& model, const Samples& samples, std::vector<float>& weights);

}  // namespace pragmanet
