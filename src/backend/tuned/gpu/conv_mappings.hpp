// The passes of a convolution as matrix products. A "tap" is one element of a filter.
// A mapping is that of the first group; the others differ only in where their operands start.
#pragma once

#include <optional>

#include "backend/tuned/gpu/product.hpp"
#include "backend/tuned/phases.hpp"

namespace pragmanet::gpu {

/// Whether a Place has a bit for each of its planes, rows and columns.
bool fits_in_places(const Window& window);

/// y [pixels][filters] = patches [pixels][taps] * w^T. With pooling, which must be 2 x 2, the rows are each
/// window's four pixels in turn.
MappingPlan forward_mapping(const Conv& op, const std::optional<MaxPool>& pool);

// With pooling, the backward passes take the gradient of its output for dy. The filters must be whole quads.

/// dw [filters][taps] = dy^T * patches [pixels][taps]
MappingPlan weight_gradient_mapping(const Conv& op, const std::optional<MaxPool>& pool);

/// dx [the phase's pixels][channels] = patches of dy [pixels][its taps x filters] * w
MappingPlan data_gradient_mapping(const Conv& op, const std::optional<MaxPool>& pool, const ConvPhase& phase);

}  // namespace pragmanet::gpu
