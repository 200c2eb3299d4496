#include "nn/recipe.hpp"

#include <algorithm>
#include <cmath>

#include "core/random.hpp"

namespace pragmanet {

const std::map<std::string, Schedule>& schedules_by_name() {
  static const std::map<std::string, Schedule> names{{"constant", Schedule::constant},
                                                     {"one-cycle", Schedule::one_cycle}};
  return names;
}

std::string name_of(Schedule schedule) {
  return std::ranges::find(schedules_by_name(), schedule, [](const auto& entry) { return entry.second; })
      ->first;
}

double Recipe::rate_at(Index step, Index steps) const {
  if (schedule == Schedule::constant) return rate;
  const Index rising = ceil_div(steps, 10);
  return step < rising ? rate * (step + 1) / rising : rate * (steps - step) / (steps - rising + 1);
}

std::vector<float> initial_weights(const Graph& graph, std::uint64_t seed) {
  std::vector<float> weights(graph.flat_size());
  Index stream = 0;
  for (const Parameter& parameter : graph.parameters()) {
    if (parameter.spec.role == ParameterSpec::Role::bias) continue;
    const Random random(seed, Random::Purpose::weights, stream++);
    const bool normal = parameter.spec.role == ParameterSpec::Role::conv_weight;
    const double scale = std::sqrt(2.0 / parameter.spec.filter.size());
    for (Index i = 0; i < parameter.spec.size(); ++i) {
      weights[parameter.offset + i] =
          static_cast<float>(scale * (normal ? random.normal(i) : random.uniform(i)));
    }
  }
  return weights;
}

}  // namespace pragmanet
