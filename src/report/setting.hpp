#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "train/replicas/replicas.hpp"

namespace pragmanet {

/// What a figure was measured on. Every report carries it.
struct Setting {
  Setting(const Execution& execution, const Replicas& replicas, std::string data);

  Execution execution;
  std::string backend;  ///< The one that really ran, with its tile: "tuned (avx2)".
  Index slice;
  std::string data;

  std::string line() const;
  nlohmann::ordered_json json() const;
};

/// On one line, with any byte that isn't UTF-8 replaced.
std::string json_line(const nlohmann::ordered_json& value);

}  // namespace pragmanet
