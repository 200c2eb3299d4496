#pragma once

#include <yaml-cpp/yaml.h>

#include <vector>

#include "io/lbann/objective.hpp"

namespace pragmanet::lbann {

/// An entry of a model file's `layers`, and what it was made from.
struct Entry {
  const Node* node;
  YAML::Node yaml;
};

/// With the loss. An activation joins the layer before it where it can.
std::vector<Entry> translate_layers(const Objective& objective, const Shape& sample);

}  // namespace pragmanet::lbann
