// Models as YAML. docs/models.md defines the format.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "nn/model.hpp"

namespace pragmanet {

/// The files in models/, compiled in, by name.
const std::map<std::string, std::string>& built_in_models();

/// A built-in model's name, or a file's path.
Model load_model(const std::string& name);

/// `file` names the text in messages. `classes` replaces the model's own count.
Model parse_model(const std::string& text, const std::string& file, std::optional<Index> classes = {});

/// The model with a last layer of this width, if it follows the data, and its settings kept.
Model fit_to_classes(const Model& model, Index classes);

}  // namespace pragmanet
