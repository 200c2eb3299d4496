#pragma once

#include "nn/spec/model_reader.hpp"

namespace pragmanet {

/// The files in models/, compiled in, by name.
const std::map<std::string, std::string>& built_in_models();

/// A built-in model's name, or the path of a YAML or ONNX file.
Model load_model(const std::string& name, const ModelSettings& settings = {});

/// From YAML, which `file` names in messages.
Model parse_model(const std::string& text, const std::string& file, const ModelSettings& settings = {});

}  // namespace pragmanet
