#pragma once

#include <string>
#include <vector>

#include "nn/graph.hpp"
#include "report/step_times.hpp"

namespace pragmanet {

struct Contender {
  std::string backend;
  const StepTimes* times;
};

/// Each back end's times, and its speed over the first's. Layers that any of them fuses share a row in all.
void print_side_by_side(const Graph& graph, const std::vector<Contender>& contenders);

}  // namespace pragmanet
