#pragma once

#include <vector>

#include "core/element.hpp"
#include "io/lbann/import.hpp"
#include "io/lbann/wiring.hpp"

namespace pragmanet::lbann {

/// What a model minimises and reports, and the layers that it takes to do so.
struct Objective {
  Task task = Task::classification;
  std::vector<const Node*> chain;  ///< Those that compute, from the input on, without a last softmax.
  const Node* loss = nullptr;
  double decay = 0;
  std::vector<Metric> metrics;
};

/// Refuses a layer that serves neither the objective nor a metric.
Objective read_objective(const Field& model, const Wiring& wiring);

}  // namespace pragmanet::lbann
