// Models as YAML. docs/models.md defines the format.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "nn/model.hpp"

namespace pragmanet {

/// The files in models/, compiled in, by name.
const std::map<std::string, std::string>& built_in_models();

/// Values for a model's declared parameters, and for `classes`.
using Settings = std::map<std::string, std::string>;

/// A built-in model's name, or the path of a YAML or ONNX file.
Model load_model(const std::string& name, const Settings& settings = {});

/// `file` names the text in messages.
Model parse_model(const std::string& text, const std::string& file, const Settings& settings = {});

/// The model for so many classes and samples of this shape, as far as it follows the data, with its settings
/// kept.
Model fit_to_data(const Model& model, Index classes, const Shape& sample);

}  // namespace pragmanet
