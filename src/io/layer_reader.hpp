#pragma once

#include <optional>

#include "io/yaml_section.hpp"
#include "nn/graph.hpp"

namespace pragmanet {

/// Turns one entry of a model file into an operation.
struct LayerReader {
  struct Input {
    std::string name;
    Shape shape;
  };

  const Section& layer;
  std::vector<Input> inputs;
  Index dimensions;
  Index number;  ///< Of the layer, for its random numbers.
  std::optional<Index> classes;
  bool& follows_data;

  static std::vector<std::string> types();
  Operation read() const;
};

}  // namespace pragmanet
