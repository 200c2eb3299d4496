#pragma once

#include "io/yaml_section.hpp"
#include "nn/model.hpp"

namespace pragmanet {

/// A model file's `train` section, for its graph.
Recipe read_recipe(const Section& train, const Graph& graph);

/// The first of the patterns that names neither a layer nor a parameter.
std::optional<std::string> idle_pattern(const std::vector<std::string>& patterns, const Graph& graph);

}  // namespace pragmanet
