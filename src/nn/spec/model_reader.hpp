// From a Spec to a model. docs/models.md defines its keys.
#pragma once

#include <map>
#include <string>

#include <optional>
#include "core/spec/section.hpp"
#include "nn/model.hpp"

namespace pragmanet {

/// Values for a model's declared parameters, and for `classes`.
using ModelSettings = std::map<std::string, std::string>;

const std::map<std::string, Resizing::Filter>& filters_by_name();

/// The Spec's origin must name its file.
Model read_model(const Spec& spec, const ModelSettings& settings = {});

/// The model for so many classes and samples of this shape, as far as it follows the data, with its settings
/// kept.
Model fit_to_data(const Model& model, Index classes, const Shape& sample);

/// Appends a model file's `layers` to the model's graph, with every use of its `blocks` written out.
void read_graph(const Section& top, std::optional<Index> classes, Model& model);

/// A model file's `train` section, for its graph.
Recipe read_recipe(const Section& train, const Graph& graph);

enum class Named : std::uint8_t { layers, parameters };

/// The first of the patterns that matches none of those. Only layers with weights count.
std::optional<std::string> idle_pattern(const std::vector<std::string>& patterns, const Graph& graph,
                                        Named named);

}  // namespace pragmanet
