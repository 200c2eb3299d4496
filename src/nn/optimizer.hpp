#pragma once

#include <functional>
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

  Index scratch_bytes() const { return scratch_bytes_; }
  void update(const UpdateCall& call, std::byte* scratch = nullptr);

 private:
  struct Stage {
    Backend* backend;
    std::function<void(UpdateCall, std::byte* scratch)> run;
  };

  using Layers = std::span<const Layer* const>;

  std::vector<Stage> plan(Layers layers, const Recipe& recipe, const Planner& planner);

  Timeline& timeline_;
  std::vector<std::pair<Index, Stage>> stages_;  // Each with its timer.
  Index scratch_bytes_ = 0;
};

}  // namespace pragmanet
