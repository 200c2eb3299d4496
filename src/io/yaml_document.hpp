#pragma once

#include <yaml-cpp/yaml.h>

#include <string>

namespace pragmanet {

/// The one document in `text`. It is measured against the limits before any of it is built.
YAML::Node parse_yaml(std::string text, const std::string& file);

}  // namespace pragmanet
