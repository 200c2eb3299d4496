#include "nn/optimizer.hpp"

#include <map>

#include "backend/recipe_kernels.hpp"
#include "nn/muon.hpp"

namespace pragmanet {
namespace {

// A running statistic w moves a share m of the way to the batch's, g. That is SGD with no momentum, a decay
// of -1 and a rate of -m: w += m (g - w). As its "velocity" it needs only some scratch, which either kind of
// state gives.
constexpr UpdateRule kAveraging{.momentum = 0};
constexpr double kAveragingDecay = -1;

/// Parameters must come in the order of the buffers. Neighbours that are updated alike are joined.
void extend(std::vector<UpdateRange>& ranges, const Parameter& parameter, double decay) {
  if (!ranges.empty() && ranges.back().elements.end == parameter.offset && ranges.back().decay == decay) {
    ranges.back().elements.end = parameter.flat().end;
  } else {
    ranges.push_back({parameter.flat(), decay});
  }
}

/// The shares of all steps so far add up to 1, so the first weights count for nothing.
void move_average(int device, const std::vector<UpdateRange>& ranges, double memory, const UpdateCall& call) {
  const auto share = static_cast<float>((1 - memory) / (1 - std::pow(memory, call.count)));
  for (const auto& [elements, decay] : ranges) {
    combine(device, elements.size(), share, static_cast<const float*>(call.weights) + elements.begin,
            1 - share, static_cast<float*>(call.average) + elements.begin);
  }
}

}  // namespace

std::vector<Optimizer::Stage> Optimizer::plan(Layers layers, const Recipe& recipe, const Planner& planner) {
  std::map<double, std::vector<UpdateRange>> by_rate_factor{{1, {}}}, statistics_by_momentum;
  std::vector<UpdateRange> trained;
  std::vector<Stage> muons, stages;
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
    for (const Parameter& parameter : (*layer)->parameters) {
      if (parameter.spec.is_statistic()) {
        extend(statistics_by_momentum[std::get<BatchNorm>((*layer)->operation).momentum], parameter,
               kAveragingDecay);
        continue;
      }
      extend(trained, parameter, 0);
      const double factor = recipe.rate_factor_of(parameter.name);
      if (recipe.muon && recipe.muon->takes(**layer, parameter)) {
        MuonRule rule = *recipe.muon;
        rule.rate_factor *= factor;
        const auto muon = std::make_shared<Muon>(rule, parameter, planner, planner.home());
        scratch_bytes_ = std::max(scratch_bytes_, muon->scratch_bytes());
        muons.push_back({muon->backend(), std::bind_front(&Muon::update, muon)});
      } else if (factor > 0) {
        extend(by_rate_factor[factor], parameter, matches(recipe.decayed, parameter.name) ? recipe.decay : 0);
      }
    }
  }
  for (const auto& [factor, ranges] : by_rate_factor) {
    const Planned<UpdateKernel> planned = planner.plan_update(recipe.rule, ranges);
    stages.push_back(
        {planned.backend, [kernel = planned.kernel, factor = factor](UpdateCall call, std::byte*) {
           call.rate *= factor;
           kernel(call);
         }});
  }
  stages.insert(stages.end(), muons.begin(), muons.end());
  if (Backend* const backend = stages.back().backend; recipe.average > 0) {
    stages.push_back(
        {backend, [=, home = planner.home(), memory = recipe.average](const UpdateCall& call, std::byte*) {
           backend->wait();
           move_average(home, trained, memory, call);
         }});
  }
  for (const auto& [momentum, ranges] : statistics_by_momentum) {
    const Planned<UpdateKernel> planned = planner.plan_update(kAveraging, ranges);
    stages.push_back(
        {planned.backend, [kernel = planned.kernel, rate = -momentum](const UpdateCall& call, std::byte*) {
           kernel(
               {call.weights, call.gradients, call.velocity ? call.velocity : call.squares, nullptr, rate});
         }});
  }
  return stages;
}

Optimizer::Optimizer(const Graph& graph, const Recipe& recipe, const std::vector<bool>& frozen,
                     const Planner& planner, bool fuse, Timeline& timeline)
    : timeline_(timeline) {
  const auto add = [&](const std::string& name, Range covered, Layers layers) {
    const std::vector<Stage> stages = plan(layers, recipe, planner);
    // It reads the gradient, and reads and writes the weights and each kind of state.
    const int sweeps = 3 + 2 * (keeps_velocity(recipe.rule.method) + keeps_squares(recipe.rule.method) +
                                (recipe.average > 0));
    Cost cost;
    for (const Layer* layer : layers) {
      for (const Parameter& parameter : layer->parameters) {
        if (parameter.spec.is_trained())
          cost.bytes_per_call += 1.0 * sweeps * bytes_of<float>(parameter.flat().size()) / std::ssize(stages);
      }
    }
    const Index timer = timeline.add({name, Pass::update, stages.front().backend->name(), covered, cost});
    for (const Stage& stage : stages) stages_.emplace_back(timer, stage);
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

void Optimizer::update(const UpdateCall& call, std::byte* scratch) {
  for (const auto& entry : stages_)
    timeline_.run(entry.first, entry.second.backend, [&] { entry.second.run(call, scratch); });
}

}  // namespace pragmanet
