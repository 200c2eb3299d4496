// Compares a back end's kernels with `loops` in double precision.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <span>
#include "backend/backend.hpp"
#include "backend/planner.hpp"
#include "check/cases.hpp"
#include "device/device.hpp"
#include "nn/graph.hpp"
#include "nn/timing.hpp"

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

/// A fast wrong answer is no result: throws unless each kind of kernel behind these timers passes its quick
/// cases. A back end that takes none of those is checked on its layer's own shape.
void require_correct_kernels(const Graph& graph, std::span<const Timer> timers, const Device& device,
                             const BackendOptions& options);

// The kernels that are no layer's. Each check returns its largest error, and throws if it fails.

using UpdateCases = std::vector<std::pair<std::string, UpdateRule>>;
UpdateCases update_cases();

bool plans_updates(Backend& backend, const UpdateRule& rule);
double check_update(Backend& backend, const UpdateRule& rule, const Device& device);

/// Gathering a batch, and summing losses and gradients.
double check_batch_kernels(const Planner& planner, const Device& device);

}  // namespace pragmanet::check
