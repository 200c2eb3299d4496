#pragma once

#include <string>
#include <vector>

#include "nn/graph.hpp"
#include "nn/recipe.hpp"

namespace pragmanet {

/// How a data set becomes a network's input: x = (byte / 255 - mean) / deviation.
struct Preprocessing {
  double mean = 0;
  double deviation = 1;
  bool transpose = false;  ///< The data set stores its images with rows and columns swapped.
  Index label_offset = 0;  ///< The label of its first class.

  bool operator==(const Preprocessing&) const = default;
};

struct Model {
  std::string name;
  std::string source;  ///< The YAML that describes it.
  Graph graph;
  Preprocessing preprocessing;
  Recipe recipe;
  bool follows_data = false;  ///< Whether the last layer is as wide as the data has classes.

  Index classes() const { return graph.output().size(); }
};

/// All that it takes to classify an image.
struct TrainedModel {
  Model model;
  std::vector<std::string> class_names;
  std::vector<float> weights;  ///< In the graph's flat layout.
};

}  // namespace pragmanet
