// Noise that suits any model: bytes or tokens, with random labels or targets.
#pragma once

#include "data/data_set.hpp"

namespace pragmanet {

/// Streamed; each value follows from the seed, `stream` and its place.
Samples synthetic_samples(const DataRequest& request, Index count, Index stream);

/// Unless the request names the sizes: 1,024 training samples, or fewer large ones, and a quarter as many for
/// testing.
DataSet synthetic_data(const DataRequest& request);

}  // namespace pragmanet
