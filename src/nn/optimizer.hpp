#pragma once

#include <optional>
#include <vector>

#include "backend/planner.hpp"
#include "nn/recipe.hpp"
#include "nn/timing.hpp"

namespace pragmanet {

/// Updates the flat buffers, apart from frozen layers: a timer for each layer or, fused, one for all.
class Optimizer {
 public:
  Optimizer(const Graph& graph, const Recipe& recipe, const std::vector<bool>& frozen, const Planner& planner,
            bool fuse, Timeline& timeline);

  void update(const UpdateCall& call);

 private:
  struct Stage {
    Planned<UpdateKernel> planned;
    Index timer;
    std::optional<double> momentum;  ///< If it moves running statistics.
  };

  Timeline& timeline_;
  std::vector<Stage> stages_;
};

}  // namespace pragmanet
