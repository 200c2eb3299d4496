#include "nn/optimizer.hpp"

#include <map>

namespace pragmanet {
namespace {

// A running statistic w moves a share m of the way to the batch's, g. That is SGD with no momentum, a decay
// of -1 and a rate of -m: w += m (g - w). As its "velocity" it needs only some scratch, which either kind of
// state gives.
constexpr UpdateRule kAveraging{.momentum = 0};
constexpr double kAveragingDecay = -1;

/// In the order of the buffers, with neighbours that are updated alike joined.
std::vector<UpdateRange> ranges_of(std::span<const Layer* const> layers, const Recipe& recipe,
                                   bool statistics) {
  std::vector<UpdateRange> ranges;
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
    for (const Parameter& parameter : (*layer)->parameters) {
      if (parameter.spec.is_statistic() != statistics) continue;
      const double decay = statistics                                ? kAveragingDecay
                           : matches(recipe.decayed, parameter.name) ? recipe.decay
                                                                     : 0;
      if (!ranges.empty() && ranges.back().elements.end == parameter.offset && ranges.back().decay == decay) {
        ranges.back().elements.end = parameter.flat().end;
      } else {
        ranges.push_back({parameter.flat(), decay});
      }
    }
  }
  return ranges;
}

}  // namespace

Optimizer::Optimizer(const Graph& graph, const Recipe& recipe, const std::vector<bool>& frozen,
                     const Planner& planner, bool fuse, Timeline& timeline)
    : timeline_(timeline) {
  const auto add = [&](const std::string& name, Range covered, std::span<const Layer* const> layers) {
    const std::vector<UpdateRange> trained = ranges_of(layers, recipe, false);
    std::map<double, std::vector<const Layer*>> norms_by_momentum;
    for (const Layer* layer : layers) {
      if (const auto* norm = std::get_if<BatchNorm>(&layer->operation))
        norms_by_momentum[norm->momentum].push_back(layer);
    }
    // It reads the gradient, and reads and writes the weights and each kind of state.
    const int sweeps = 3 + 2 * keeps_velocity(recipe.rule.method) + 2 * keeps_squares(recipe.rule.method);
    Cost cost;
    const double calls = 1.0 + norms_by_momentum.size();
    for (const UpdateRange& range : trained)
      cost.bytes_per_call += sweeps * bytes_of<float>(range.elements.size()) / calls;
    Planned<UpdateKernel> planned = planner.plan_update(recipe.rule, trained);
    const Index timer = timeline.add({name, Pass::update, planned.backend->name(), covered, cost});
    stages_.push_back({std::move(planned), timer, std::nullopt});
    for (const auto& [momentum, norms] : norms_by_momentum)
      stages_.push_back({planner.plan_update(kAveraging, ranges_of(norms, recipe, true)), timer, momentum});
  };
  std::vector<const Layer*> all;
  for (Index i = 0; i < std::ssize(graph.layers()); ++i) {
    const Layer& layer = graph.layers()[i];
    if (layer.parameters.empty() || frozen[i]) continue;
    all.push_back(&layer);
    if (!fuse) add(layer.name, {i, i + 1}, std::span(all).last(1));
  }
  if (fuse) add("all", {}, all);
}

void Optimizer::update(const UpdateCall& call) {
  for (const Stage& stage : stages_) {
    const UpdateCall averaging{call.weights, call.gradients, call.velocity ? call.velocity : call.squares,
                               nullptr, -stage.momentum.value_or(0)};
    timeline_.run(stage.timer, stage.planned.backend,
                  [&] { stage.planned.kernel(stage.momentum ? averaging : call); });
  }
}

}  // namespace pragmanet
