#pragma once

#include <string>

#include "core/spec/spec.hpp"

namespace pragmanet {

/// The one document in `text`, within the limits.
Spec parse_yaml(std::string text, const std::string& file);

std::string yaml_of(const Spec& spec);

}  // namespace pragmanet
