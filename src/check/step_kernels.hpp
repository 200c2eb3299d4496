// Checks of the kernels that are no layer's. Each returns its largest error, and throws if it fails.
#pragma once

#include "backend/backend.hpp"
#include "device/device.hpp"

namespace pragmanet::check {

bool plans_updates(Backend& backend);
double check_update(Backend& backend, const Device& device);

/// Gathering a batch, and summing losses and gradients.
double check_batch_kernels(const Device& device);

}  // namespace pragmanet::check
