// Compares a back end's kernels with `loops` in double precision.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "check/cases.hpp"
#include "device/device.hpp"

namespace pragmanet::check {

/// How one kernel fared over its cases.
struct Outcome {
  Index passed = 0;
  double worst_error = 0;             ///< Of those passed, as a share of a tensor's largest value.
  std::vector<std::string> failures;  ///< A line for each case.
};

/// The operations' names, "update" and "batch".
std::vector<std::string> kernel_names();

/// Nothing if the back end takes none of them.
std::optional<Outcome> check_cases(const std::vector<Case>& cases, const std::shared_ptr<Backend>& backend,
                                   const Device& device);

/// Nothing if the back end has no such kernel.
std::optional<Outcome> check_kernel(const std::string& kernel, const std::shared_ptr<Backend>& backend,
                                    const Device& device, bool quick);

}  // namespace pragmanet::check
