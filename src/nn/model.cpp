#include "nn/model.hpp"

#include <algorithm>
#include <cmath>

namespace pragmanet {

Scale scale_asked_by(const Model& model) {
  const Preprocessing& input = model.preprocessing;
  constexpr Scale kAsTheyAre{Scale::Kind::fixed, 1};
  if (model.graph.vocabulary() > 0 || (input.logarithm && input.scale.kind != Scale::Kind::fixed))
    return kAsTheyAre;
  const auto is_large = [](double value) {
    return std::abs(value) > 2;
  };  // Too large for values from 0 to 1.
  const bool own_unit =
      std::ranges::any_of(input.mean, is_large) || std::ranges::any_of(input.deviation, is_large);
  return own_unit && input.scale.kind == Scale::Kind::open ? kAsTheyAre : input.scale;
}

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
