#pragma once

#include <vector>

#include "backend/planner.hpp"
#include "nn/graph.hpp"
#include "nn/timing.hpp"

namespace pragmanet {

/// SGD with momentum over the flat buffers: a kernel for each layer or, fused, one for all.
class Optimizer {
 public:
  Optimizer(const Graph& graph, const Planner& planner, double decay, bool fuse, Timeline& timeline);

  void update(const UpdateCall& call);

 private:
  struct Stage {
    Planned<UpdateKernel> planned;
    Index timer;
  };

  Timeline& timeline_;
  std::vector<Stage> stages_;
};

}  // namespace pragmanet
