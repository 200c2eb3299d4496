#pragma once

#include "io/onnx/export/graph_writer.hpp"
#include "io/weights/weights_file.hpp"

namespace pragmanet::onnx_io {

/// A tensor in the file: an image with its channels first, or else flat, in the order of our memory.
struct Written {
  std::string name;
  bool flat = false;
};

/// Knows how each of a graph's tensors lies in the file, and writes the nodes that turn the current layer's
/// inputs as its own nodes need them.
class WrittenTensors {
 protected:
  WrittenTensors(const TrainedModel& trained, onnx::GraphProto& proto)
      : graph_(trained.model.graph),
        channels_last_(trained.model.channels_last == true),
        out_(proto),
        written_(graph_.tensors().size()),
        dimensions_of_(written_.size(), dimensions_) {
    add_tensors(graph_, trained.weights, "", weights_);
    for (const auto& entry : weights_.tensors) out_.reserve(entry.first);
  }

  static Index dimensions_of(const Shape& shape) { return shape.depth > 1 ? 3 : shape.height > 1 ? 2 : 1; }

  Extents extents(const Shape& shape, bool flat) const {
    return flat ? Extents{shape.size()} : extents_of(shape, dimensions_);
  }
  Extents outer_extents(const Shape& shape, bool flat) const {
    return flat ? Extents{shape.size()} : extents_of(shape, dimensions_, channels_last_);
  }
  std::string with_channels_moved(const Written& x, bool to_end) {
    if (x.flat || !channels_last_) return x.name;
    return out_.node("Transpose", {x.name}, {{"perm", moving_channels(dimensions_, to_end)}});
  }
  const Written& input(Index i = 0) const { return written_[layer_->inputs[i]]; }

  std::string reshape(const std::string& x, Extents sample) {
    sample.insert(sample.begin(), 0);
    return out_.node("Reshape", {x, out_.integers(sample)});
  }

  Shape read_shape(Index i = 0) const { return inputs_of(layer_->operation)[i].shape; }

  /// Input i in the order of our memory, with these extents.
  std::string in_memory(const Extents& sample, Index i = 0) {
    const Index tensor = layer_->inputs[i];
    if (input(i).flat && sample.size() == 1) return input(i).name;
    const bool turns = !input(i).flat && graph_.tensors()[tensor].shape.pixels() > 1;
    return reshape(turns ? out_.node("Transpose", {input(i).name},
                                     {{"perm", moving_channels(dimensions_of_[tensor], true)}})
                         : input(i).name,
                   sample);
  }

  Written flattened(const std::string& name) { return {out_.node("Flatten", {name}), true}; }

  /// As the image that the layer reads; or flattened as a dense layer does it, with the channels first.
  std::string input_as(bool flat, Index i = 0) {
    const Shape shape = read_shape(i);
    const Index tensor = layer_->inputs[i];
    const bool is_image =
        !input(i).flat && graph_.tensors()[tensor].shape == shape && dimensions_of_[tensor] == dimensions_;
    if (shape.pixels() == 1 && (flat || !is_image)) return in_memory(extents(shape, flat), i);
    const std::string image =
        is_image ? input(i).name
                 : out_.node("Transpose", {in_memory(extents_of(shape, dimensions_, true), i)},
                             {{"perm", moving_channels(dimensions_, false)}});
    return flat ? flattened(image).name : image;
  }

  /// For a layer that works on channels: its inputs stay flat if they are, and have one pixel.
  std::pair<std::vector<std::string>, bool> all_inputs() {
    const bool flat = read_shape().pixels() == 1 && std::ranges::all_of(layer_->inputs, [&](Index tensor) {
                        return written_[tensor].flat;
                      });
    std::vector<std::string> names(layer_->inputs.size());
    for (Index i = 0; i < std::ssize(names); ++i) names[i] = input_as(flat, i);
    return {names, flat};
  }
  Written only_input() {
    const auto [names, flat] = all_inputs();
    return {names.front(), flat};
  }

  /// For one that works element by element.
  Written elements() { return input().flat ? input() : only_input(); }

  const StoredTensor& stored(Index i) const { return weights_.tensors.at(layer_->parameters[i].name); }

  std::vector<std::string> with_parameters(const std::string& x) {
    std::vector<std::string> names{x};
    for (const Parameter& parameter : layer_->parameters)
      names.push_back(out_.named(parameter.name, weights_.tensors.at(parameter.name)));
    return names;
  }

  std::string activated(const std::string& x, Activation activation) {
    switch (activation.kind) {
      case Activation::Kind::none: return x;
      case Activation::Kind::relu: return out_.node("Relu", {x});
      case Activation::Kind::leaky_relu: return out_.node("LeakyRelu", {x}, {{"alpha", activation.scale}});
      case Activation::Kind::sigmoid: return out_.node("Sigmoid", {x});
      case Activation::Kind::selu: return out_.node("Selu", {x});
      case Activation::Kind::tanh: break;
    }
    const std::string y = out_.node("Tanh", {x});
    return activation.scale == 1 ? y : out_.node("Mul", {y, out_.real(activation.scale)});
  }
  std::string activated(const std::string& x, bool relu) {
    return activated(x, relu ? Activation::relu : Activation::none);
  }

  /// A list of extents, with the batch's in front.
  std::string with_batch(const Extents& sample) {
    const std::string batch =
        out_.node("Gather", {out_.node("Shape", {written_[Graph::kInput].name}), out_.integers({0})});
    return out_.node("Concat", {batch, out_.integers(sample)}, {{"axis", Index{0}}});
  }

  Index opset_ = 13;  // Or later, if a node needs that.
  const Graph& graph_;
  bool channels_last_;  // In the input and the output.
  GraphWriter out_;
  TensorFile weights_;
  Index dimensions_ = graph_.dimensions();  // Of the current layer's images.
  std::vector<Written> written_;            // For each of the graph's tensors,
  Extents dimensions_of_;                   // and likewise.
  const Layer* layer_ = nullptr;
};

}  // namespace pragmanet::onnx_io
