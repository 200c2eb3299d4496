// The kernels that are no matrix product. Each returns null for what it leaves to `loops`.
#pragma once

#include <memory>
#include <optional>

#include "backend/tuned/gpu/product.hpp"
#include "backend/update.hpp"
#include "ops/kernel.hpp"

namespace pragmanet::gpu {

/// A call's tensors, in whichever type the grid has.
using Activations = Tensors<void>;

std::unique_ptr<Kernel> plan_layer(const Engine& engine, const Operation& operation, const Request& request);
std::unique_ptr<Kernel> plan_transformer_layer(const Grid& grid, const Operation& operation,
                                               const Request& request);
std::unique_ptr<Kernel> plan_movement(const Engine& engine, const Operation& operation,
                                      const Request& request);
UpdateKernel plan_update(const Grid& grid, const UpdateRule& rule, const std::vector<UpdateRange>& ranges);

/// Whether a convolution's kernel can take in this pooling: a window must be one lane's four rows.
bool can_fuse(const Conv& conv, const MaxPool& pool);

/// A convolution, with the pooling after it if that is given. Null if a filter is too large for a Place's
/// bits.
std::unique_ptr<Kernel> plan_conv(const Engine& engine, const Conv& op, const std::optional<MaxPool>& pool,
                                  const Request& request);

}  // namespace pragmanet::gpu
