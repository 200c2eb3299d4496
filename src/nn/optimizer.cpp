#include "nn/optimizer.hpp"

namespace pragmanet {

Optimizer::Optimizer(const Graph& graph, const Planner& planner, double decay, bool fuse, Timeline& timeline)
    : timeline_(timeline) {
  const auto add = [&](const std::string& name, Range layers, Range elements) {
    Planned<UpdateKernel> planned = planner.plan_update({{elements, decay}});
    const Cost cost{.bytes_per_call =
                        5.0 * bytes_of<float>(elements.size())};  // Reads g, v and w; writes v and w.
    const Index timer = timeline.add({name, Pass::update, planned.backend->name(), layers, cost});
    stages_.push_back({std::move(planned), timer});
  };
  if (fuse) {
    add("all", {}, {0, graph.flat_size()});
    return;
  }
  for (Index i = 0; i < std::ssize(graph.layers()); ++i) {
    const Layer& layer = graph.layers()[i];
    if (!layer.parameters.empty()) add(layer.name, {i, i + 1}, layer.flat);
  }
}

void Optimizer::update(const UpdateCall& call) {
  for (const Stage& stage : stages_) {
    timeline_.run(stage.timer, stage.planned.backend, [&] { stage.planned.kernel->update(call); });
  }
}

}  // namespace pragmanet
