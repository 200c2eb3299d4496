#pragma once

#include <vector>

#include "core/element.hpp"
#include "core/spec/spec.hpp"
#include "io/lbann/import.hpp"
#include "io/lbann/wiring.hpp"

namespace pragmanet::lbann {

/// What a model minimises and reports, and the layers that it takes to do so.
struct Objective {
  Task task = Task::classification;
  std::vector<const Node*> chain;  ///< Those that compute, from the input on, without a last softmax.
  const Node* loss = nullptr;
  double decay = 0;
  std::vector<Metric> metrics;
};

/// Refuses a layer that serves neither the objective nor a metric.
Objective read_objective(const Field& model, const Wiring& wiring);

/// With the loss. An activation joins the layer before it where it can.
Spec translate_layers(const Objective& objective, const Shape& sample);

// Each adds to `train`, a model file's recipe.
void add_optimizer(const Field& optimizer, Spec& train);
void add_callbacks(const Field& model, Spec& train, Remarks& remarks);

/// LBANN read a layer's `weight_initialization` only while its layers were `indexed`.
void add_initialisers(const Objective& objective, bool indexed, Spec& train, Remarks& remarks);

}  // namespace pragmanet::lbann
