#pragma once

#include <memory>

#include "backend/tuning.hpp"
#include "device/device.hpp"

namespace pragmanet::run {

/// With the choices that the user's cache has for this card, driver and build, and the means to add to them.
/// Rank 0 alone uses the cache, and none does if `by_rule` or PRAGMANET_GPU_TUNE says so. Null for a device
/// that is no GPU.
std::shared_ptr<Tuning> tuning_for(const Device& device, bool by_rule);

}  // namespace pragmanet::run
