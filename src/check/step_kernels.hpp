// Checks of the kernels that are no layer's. Each returns its largest error, and throws if it fails.
#pragma once

#include "backend/backend.hpp"
#include "device/device.hpp"

namespace pragmanet::check {

using UpdateCases = std::vector<std::pair<std::string, UpdateRule>>;
UpdateCases update_cases();

bool plans_updates(Backend& backend, const UpdateRule& rule);
double check_update(Backend& backend, const UpdateRule& rule, const Device& device);

/// Gathering a batch, and summing losses and gradients.
double check_batch_kernels(const Device& device);

}  // namespace pragmanet::check
