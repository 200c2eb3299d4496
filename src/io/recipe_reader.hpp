#pragma once

#include "io/yaml_section.hpp"
#include "nn/model.hpp"

namespace pragmanet {

/// A model file's `train` section, for its graph.
Recipe read_recipe(const Section& train, const Graph& graph);

enum class Named : std::uint8_t { layers, parameters };

/// The first of the patterns that matches none of those. Only layers with weights count.
std::optional<std::string> idle_pattern(const std::vector<std::string>& patterns, const Graph& graph,
                                        Named named);

}  // namespace pragmanet
