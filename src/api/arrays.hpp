// The caller's arrays, checked and copied.
#pragma once

#include "data/data_set.hpp"
#include "nn/model.hpp"
#include "pragmanet/pragmanet.hpp"

namespace pragmanet::api {

/// Without labels or targets.
Samples samples_in(Array inputs, const Model& model);

/// As far as the model follows the data, it may have to be fitted to them.
Samples samples_in(Array inputs, Array answers, const Model& model);

}  // namespace pragmanet::api
