#include "nn/model.hpp"

#include <algorithm>

namespace pragmanet {

std::vector<float> with_new_head(const Graph& old_graph, const std::vector<float>& old_weights,
                                 const Model& model) {
  std::vector<float> weights = initial_weights(model.graph, model.recipe);
  const std::vector<Parameter> old = old_graph.parameters(), own = model.graph.parameters();
  for (std::size_t i = 0; i < own.size() - model.graph.head().parameters.size(); ++i) {
    if (old[i].spec.size() != own[i].spec.size()) continue;  // It follows the classes too.
    std::copy_n(&old_weights[old[i].offset], own[i].spec.size(), &weights[own[i].offset]);
  }
  return weights;
}

}  // namespace pragmanet
