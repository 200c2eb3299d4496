#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/input_form.hpp"
#include "core/spec/spec.hpp"
#include "nn/graph.hpp"
#include "nn/recipe.hpp"

namespace pragmanet {

/// How a data set becomes a network's input: x = (value / scale - mean) / deviation.
struct Preprocessing {
  std::vector<double> mean{0}, deviation{1};  ///< One, or one for each channel.
  bool transpose = false;  ///< The data set stores its images with rows and columns swapped.
  Index label_offset = 0;  ///< The label of its first class.
  bool logarithm = false;  ///< The value is first replaced by ln(1 + value).
  Scale scale;

  bool operator==(const Preprocessing&) const = default;
};

/// Where a model's samples are, in files that have more than one field.
struct Fields {
  std::string input;             ///< A TFRecord's feature, or a table's columns.
  std::string label;             ///< Likewise; or which of CIFAR-100's labels.
  Element raw = Element::uint8;  ///< Of a feature that is plain bytes.
  Headings headings;             ///< Of the table that it was trained on.
};

/// Why some layers of an imported model would not train as their author meant.
struct Obstacle {
  std::string reason;
  std::vector<std::string> layers;
};

struct Model {
  std::string name;
  std::shared_ptr<const Spec> spec;  ///< With its settings written in.
  Graph graph;
  Preprocessing preprocessing;
  Shape picture;  ///< What pictures are resized to. The input is cut out of that.
  Resizing resizing;
  std::optional<bool> channels_last;  ///< In arrays and exported files, if the model says.
  Fields fields;
  Recipe recipe;
  bool follows_data = false;      ///< Whether the last layer is as wide as the data has classes,
  bool follows_features = false;  ///< and the input as wide as its samples.
  std::shared_ptr<const std::vector<float>> weights;  ///< Any that came with it, in the graph's flat layout.
  std::vector<std::string> class_names;               ///< Likewise.
  std::vector<std::string> caveats;                   ///< For whoever trains it.
  std::vector<Obstacle> obstacles;
  bool lost_its_input = false;  ///< It was trained elsewhere, and nothing says how its pixels were prepared.
  std::map<std::string, std::string> settings;  ///< What --set can change.

  std::vector<float> starting_weights() const { return weights ? *weights : initial_weights(graph, recipe); }

  /// The numbers in a prediction: one for each class, if there are classes.
  Index outputs() const { return graph.output().size(); }
  bool classifies() const { return graph.task() == Task::classification; }
  bool segments() const { return graph.task() == Task::segmentation; }
  bool tags() const { return graph.task() == Task::tagging; }
  bool names_classes() const { return classifies() || tags(); }
  bool has_classes() const { return names_classes() || segments(); }
  /// Its classes, or else its outputs.
  Index head_width() const { return segments() ? graph.output().channels : outputs(); }
};

/// The model's own, unless that is open and its values are tokens, or in a unit that its other settings
/// imply.
Scale scale_asked_by(const Model& model);

/// The weights of a graph that differs from the model's only in its classes, with the last layer drawn anew.
std::vector<float> with_new_head(const Graph& old_graph, const std::vector<float>& old_weights,
                                 const Model& model);

/// All that it takes to make a prediction.
struct TrainedModel {
  Model model;
  std::vector<std::string> class_names;
  std::vector<float> weights;  ///< In the graph's flat layout.
};

}  // namespace pragmanet
