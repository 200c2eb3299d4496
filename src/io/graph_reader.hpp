#pragma once

#include <optional>

#include "io/yaml_section.hpp"
#include "nn/model.hpp"

namespace pragmanet {

/// Appends a model file's `layers` to the model's graph, with every use of its `blocks` written out.
void read_graph(const Section& top, std::optional<Index> classes, Model& model);

}  // namespace pragmanet
