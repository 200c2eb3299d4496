#include "io/lbann/objective.hpp"

#include <algorithm>

namespace pragmanet::lbann {
namespace {

constexpr Bounds<double> kKept{0.001, 1, "a number from 0.001 to 1"};

bool is_activation(const Node& node) {
  return node.is("relu") || node.is("sigmoid") || node.is("tanh") || node.is("selu");
}
bool has_weights(const Node& node) { return node.is("fully_connected") || node.is("convolution"); }

/// The list called `name`, or the one number called `name`_i, as `has_vectors` chooses.
std::vector<Index> per_axis(const Field& type, const std::string& name, const Bounds<Index>& bounds,
                            Index dimensions) {
  const bool listed = type["has_vectors"].is_set();
  const Field list = type[name], single = type[name + "_i"];
  if (const Field& other = listed ? single : list; other.is_set())
    throw other.error("'{}' is not read {} 'has_vectors: true'", other.name, listed ? "with" : "without");
  std::vector<Index> numbers(dimensions, listed ? 0 : single.number(bounds));
  if (!listed) return numbers;
  const std::vector<std::string> words = list.words();
  if (std::ssize(words) != dimensions)
    throw list.error("'{}' must list {}", name, counted(dimensions, "number"));
  for (Index i = 0; i < dimensions; ++i)
    numbers[i] = Field{list.file, list.line, name, words[i]}.number(bounds);
  return numbers;
}

void add_window(const Field& type, const std::string& prefix, Index dimensions, Spec& layer) {
  if (dimensions == 0)
    throw type.error("{} needs images, but the reader's samples are rows of a table", type.name);
  if (const Field count = type["num_dims"]; count.number(kCountFromZero) != dimensions)
    throw count.error("'num_dims' must be {}, as for the reader's images", dimensions);
  layer["size"] = per_axis(type, prefix + "_dims", kExtent, dimensions);
  layer["stride"] = per_axis(type, prefix + "_strides", kExtent, dimensions);
  layer["padding"] = per_axis(type, prefix + "_pads", kPadding, dimensions);
}

Spec translate(const Node& node, const Shape& sample) {
  const Field& type = node.type;
  const Index dimensions = sample.pixels() > 1 ? 2 : 0;
  const Field follows_data = node.layer["num_neurons_from_data_reader"];
  if (follows_data.is_set() && (!node.is("fully_connected") || type["num_neurons"].is_set()))
    throw follows_data.error("'{}' is only for a fully_connected layer that has no 'num_neurons'",
                             follows_data.name);

  Spec layer;

  if (node.is("fully_connected")) {
    layer["type"] = "dense";
    layer["outputs"] = follows_data.is_set() ? sample.size() : type["num_neurons"].number(kExtent);
  } else if (node.is("convolution")) {
    layer["type"] = "conv";
    layer["filters"] = type["num_output_channels"].number(kExtent);
    add_window(type, "conv", dimensions, layer);
  } else if (node.is("pooling")) {
    const Field mode = type["pool_mode"];
    const std::vector<std::string> modes{"max", "average", "average_no_pad"};
    if (std::ranges::count(modes, mode.text) == 0) throw mode.unsupported(modes);
    layer["type"] = mode.text == "max" ? "maxpool" : "avgpool";
    if (mode.text == "average_no_pad") layer["count_padding"] = false;
    add_window(type, "pool", dimensions, layer);
  } else if (node.is("dropout")) {
    layer["type"] = "dropout";
    layer["rate"] = fmt::format("{:.9g}", 1 - type["keep_prob"].number(kKept));
  } else if (is_activation(node)) {
    layer["type"] = type.name;
  } else {
    throw type.error("a {} layer is not supported on the way from the input to the loss", type.name);
  }
  if (has_weights(node)) layer["bias"] = type["has_bias"].is_set();
  return layer;
}

}  // namespace

Spec translate_layers(const Objective& objective, const Shape& sample) {
  Spec layers;
  const auto add = [&](const Node& node, Spec layer) {
    layer["name"] = node.name;
    layer.origin = {std::make_shared<const std::string>(node.layer.file), node.layer.line,
                    "'" + node.name + "'"};
    layers.push_back(std::move(layer));
  };
  const Node* before = nullptr;
  for (const Node* node : objective.chain) {
    Spec layer = translate(*node, sample);
    if (before && has_weights(*before) && is_activation(*node)) {
      layers.items.back()["activation"] = node->type.name;
    } else {
      add(*node, std::move(layer));
    }
    before = node;
  }
  Spec loss = layer_of_type(objective.task == Task::classification ? "softmax" : "squared_error");
  if (objective.task == Task::reconstruction) loss["target"] = "input";
  add(*objective.loss, std::move(loss));
  return layers;
}

}  // namespace pragmanet::lbann
