// The passes of a convolution as matrix products. A "tap" is one element of a filter.
#pragma once

#include <optional>

#include "backend/tuned/gpu/product.hpp"

namespace pragmanet::gpu {

/// y [pixels][filters] = patches [pixels][taps] * w^T. With pooling, which must be 2 x 2, the rows are each
/// window's four pixels in turn.
MappingPlan forward_mapping(const Conv& op, const std::optional<MaxPool>& pool);

/// dw [filters][taps] = dy^T * patches [pixels][taps]
MappingPlan weight_gradient_mapping(const Conv& op);

/// dx [pixels][channels] = patches of dy [pixels][taps x filters] * w, for the input's pixels at (row,
/// column) and whole strides from there. They all meet the same taps, so no product is spent on zeros.
MappingPlan data_gradient_mapping(const Conv& op, Index row, Index column);

}  // namespace pragmanet::gpu
