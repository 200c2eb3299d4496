#pragma once

#include <span>

#include "device/device.hpp"
#include "nn/graph.hpp"
#include "nn/timing.hpp"

namespace pragmanet::check {

/// A fast wrong answer is no result: throws unless each kind of kernel behind these timers passes its quick
/// cases. A back end that takes none of those is checked on its layer's own shape.
void require_correct_kernels(const Graph& graph, std::span<const Timer> timers, const Device& device,
                             const BackendOptions& options);

}  // namespace pragmanet::check
