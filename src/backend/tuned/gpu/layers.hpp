// The kernels that are no matrix product. Each returns null for what it leaves to `loops`.
#pragma once

#include <memory>

#include "backend/kernel.hpp"
#include "backend/tuned/gpu/product.hpp"

namespace pragmanet::gpu {

std::unique_ptr<Kernel> plan_layer(const Engine& engine, const Operation& operation, const Request& request);
std::unique_ptr<UpdateKernel> plan_update(const Grid& grid, const UpdateRule& rule,
                                          const std::vector<UpdateRange>& ranges);

}  // namespace pragmanet::gpu
