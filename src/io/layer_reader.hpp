#pragma once

#include <optional>

#include "io/yaml_section.hpp"
#include "nn/graph.hpp"

namespace pragmanet {

inline constexpr Bounds<Index> kExtent{1, 1 << 20, "a whole number from 1 to 1048576"};
inline constexpr double kLargestSample = 1 << 30;  ///< Elements of one sample's tensor.

/// Its size, safe from overflow.
inline double volume(const Shape& shape) {
  return 1.0 * shape.channels * shape.height * shape.width * shape.depth;
}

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
