#include "nn/optimizer.hpp"

namespace pragmanet {

Optimizer::Optimizer(const Graph& graph, const Planner& planner, double decay, bool fuse, Timeline& timeline)
    : timeline_(timeline) {
  const auto add = [&](const std::string& name, Index layer, Range elements) {
    Planned<UpdateKernel> planned = planner.plan_update({{elements, decay}});
    const Index timer = timeline.add({name, Pass::update, planned.backend->name(), layer});
    stages_.push_back({std::move(planned), timer});
  };
  if (fuse) {
    add("all", Timer::kNoLayer, {0, graph.flat_size()});
    return;
  }
  for (Index i = 0; i < std::ssize(graph.layers()); ++i) {
    const Layer& layer = graph.layers()[i];
    if (!layer.parameters.empty()) add(layer.name, i, layer.flat);
  }
}

void Optimizer::update(const UpdateCall& call) {
  for (const Stage& stage : stages_) {
    timeline_.run(stage.timer, stage.planned.backend, [&] { stage.planned.kernel->update(call); });
  }
}

}  // namespace pragmanet
