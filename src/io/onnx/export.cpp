// A model as ONNX. It takes the preprocessed input, and ends before the loss.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "io/model_file.hpp"
#include "io/onnx/graph_writer.hpp"
#include "io/onnx/onnx.hpp"
#include "io/weights/weights_file.hpp"
#include "pragmanet/version.hpp"

namespace pragmanet::onnx_io {
namespace {

using Kind = Activation::Kind;

/// A tensor in the file. A flat one is [N][size], and any other has the graph's spatial axes.
struct Written {
  std::string name;
  bool flat = false;
};

class Exporter {
 public:
  Exporter(const TrainedModel& trained, onnx::GraphProto& proto)
      : graph_(trained.model.graph),
        channels_last_(trained.model.channels_last == true),
        out_(proto),
        written_(graph_.tensors().size()) {
    add_tensors(graph_, trained.weights, "", weights_);
    for (const auto& entry : weights_.tensors) out_.reserve(entry.first);
  }

  void run() {
    const bool tokens = graph_.vocabulary() > 0,
               flat = tokens || (graph_.dimensions() == 1 && graph_.input().pixels() == 1);
    const std::string input = out_.input("input", tokens, outer_extents(graph_.input(), flat));
    written_[Graph::kInput] = {with_channels_moved({input, flat}, false), flat};
    for (const Layer& layer : graph_.layers()) {
      layer_ = &layer;
      out_.begin(layer.name);
      written_[layer.outputs.front()] =
          std::visit([&](const auto& op) { return write(op); }, layer.operation);
    }
    const Written& result = written_[graph_.predictions()];
    out_.output(with_channels_moved(result, true),
                graph_.task() == Task::classification ? "logits" : "output",
                outer_extents(graph_.output(), result.flat));
  }

  Index opset = 13;  ///< Or later, if a node needs that.

 private:
  Extents extents(const Shape& shape, bool flat) const {
    return flat ? Extents{shape.size()} : extents_of(shape, graph_.dimensions());
  }
  Extents outer_extents(const Shape& shape, bool flat) const {
    return flat ? Extents{shape.size()} : extents_of(shape, graph_.dimensions(), channels_last_);
  }
  std::string with_channels_moved(const Written& x, bool to_end) {
    if (x.flat || !channels_last_) return x.name;
    return out_.node("Transpose", {x.name}, {{"perm", moving_channels(graph_.dimensions(), to_end)}});
  }
  const Written& input(Index i = 0) const { return written_[layer_->inputs[i]]; }

  std::string reshape(const std::string& x, Extents sample) {
    sample.insert(sample.begin(), 0);
    return out_.node("Reshape", {x, out_.integers(sample)});
  }

  std::string input_as(bool flat, Index i = 0) {
    if (input(i).flat == flat) return input(i).name;
    return flat ? out_.node("Flatten", {input(i).name})
                : reshape(input(i).name, extents(graph_.tensors()[layer_->inputs[i]].shape, false));
  }

  /// Of a layer with several: they stay flat only if all are.
  std::pair<std::vector<std::string>, bool> all_inputs() {
    const bool flat =
        std::ranges::all_of(layer_->inputs, [&](Index tensor) { return written_[tensor].flat; });
    std::vector<std::string> names(layer_->inputs.size());
    for (Index i = 0; i < std::ssize(names); ++i) names[i] = input_as(flat, i);
    return {names, flat};
  }

  const StoredTensor& stored(Index i) const { return weights_.tensors.at(layer_->parameters[i].name); }

  std::vector<std::string> with_parameters(const std::string& x) {
    std::vector<std::string> names{x};
    for (const Parameter& parameter : layer_->parameters)
      names.push_back(out_.named(parameter.name, weights_.tensors.at(parameter.name)));
    return names;
  }

  /// Of each spatial axis, outermost first.
  template <class Get>
  Extents per_axis(const Window& window, const Get& get) const {
    const Extents all{std::invoke(get, window.depth), std::invoke(get, window.height),
                      std::invoke(get, window.width)};
    return {all.end() - graph_.dimensions(), all.end()};
  }

  /// An overhang is written as padding, on which all runtimes agree.
  Attributes attributes_of(const Window& window) const {
    Extents pads = per_axis(window, &Slide::before);
    std::ranges::copy(per_axis(window, [](const Slide& slide) { return slide.after + slide.overhang; }),
                      std::back_inserter(pads));
    return {{"kernel_shape", per_axis(window, &Slide::size)},
            {"strides", per_axis(window, &Slide::stride)},
            {"pads", pads}};
  }

  std::string padded(const Window& window, float value) {
    Extents pads;
    for (const auto side : {&Slide::before, &Slide::after}) {
      pads.resize(pads.size() + 2);
      std::ranges::copy(per_axis(window, side), std::back_inserter(pads));
    }
    return out_.node("Pad", {input_as(false), out_.integers(pads), out_.real(value)});
  }

  std::string activated(const std::string& x, Activation activation) {
    switch (activation.kind) {
      case Kind::none: return x;
      case Kind::relu: return out_.node("Relu", {x});
      case Kind::leaky_relu: return out_.node("LeakyRelu", {x}, {{"alpha", activation.scale}});
      case Kind::sigmoid: return out_.node("Sigmoid", {x});
      case Kind::selu: return out_.node("Selu", {x});
      case Kind::tanh: break;
    }
    const std::string y = out_.node("Tanh", {x});
    return activation.scale == 1 ? y : out_.node("Mul", {y, out_.real(activation.scale)});
  }
  std::string activated(const std::string& x, bool relu) {
    return activated(x, relu ? Activation::relu : Activation::none);
  }

  Written write(const Conv& op) {
    Attributes attributes = attributes_of(op.window);
    attributes.insert({{"dilations", per_axis(op.window, &Slide::dilation)}, {"group", op.groups}});
    return {activated(out_.node("Conv", with_parameters(input_as(false)), attributes), op.activation)};
  }

  Written write(const MaxPool& op) {
    return {out_.node("MaxPool", {input_as(false)}, attributes_of(op.window))};
  }

  /// Padding that counts can't share `pads` with an overhang, which doesn't.
  Written write(const AveragePool& op) {
    Window window = op.window;
    const bool apart = op.counts_padding && window.padded(op.input) != op.input;
    const std::string x = apart ? padded(window, 0) : input_as(false);
    for (Slide* slide : {&window.depth, &window.height, &window.width}) {
      if (apart) slide->before = slide->after = 0;
    }
    return {out_.node("AveragePool", {x}, attributes_of(window))};
  }

  Written write(const Dense& op) {
    return {
        activated(out_.node("Gemm", with_parameters(input_as(true)), {{"transB", Index{1}}}), op.activation),
        true};
  }

  Written write(const Activate& op) { return {activated(input().name, op.activation), input().flat}; }

  Written write(const Swish& op) {
    const std::string x = input().name;
    const std::string gate =
        op.hard ? out_.node("HardSigmoid", {x}, {{"alpha", 1.0F / 6}}) : out_.node("Sigmoid", {x});
    return {out_.node("Mul", {x, gate}), input().flat};
  }

  Written write(const Rescale& op) {
    std::string y = input().name;
    const Extents channels = extents({op.input.channels}, input().flat);
    const auto apply = [&](const char* type, const std::vector<float>& values, float neutral) {
      if (std::ranges::count(values, neutral) == std::ssize(values)) return;
      const bool alike = std::ranges::count(values, values.front()) == std::ssize(values);
      y = out_.node(type, {y, alike ? out_.real(values.front()) : out_.reals({channels, values})});
    };
    apply("Mul", op.scale, 1);
    apply("Add", op.shift, 0);
    if (op.least != -Rescale::kUnbounded || op.most != Rescale::kUnbounded)
      y = out_.node("Clip", {y, out_.real(op.least), out_.real(op.most)});
    return {y, input().flat};
  }

  Written write(const Pad& op) { return {padded(op.window, op.value)}; }

  /// ONNX Runtime has it only for images.
  Written write(const Lrn& op) {
    const bool image = graph_.dimensions() == 2;
    const std::string y = out_.node(
        "LRN", {image ? input_as(false) : reshape(input().name, {op.input.channels, op.input.pixels(), 1})},
        {{"size", op.size}, {"alpha", op.alpha}, {"beta", op.beta}, {"bias", op.k}});
    return {image ? y : reshape(y, extents(op.input, false))};
  }

  Written write(const Dropout& op) {
    return {out_.node("Dropout", {input().name, out_.real(op.rate)}), input().flat};
  }

  Written write(const BatchNorm& op) {
    const Attributes attributes{{"epsilon", op.epsilon}, {"momentum", 1 - op.momentum}};
    return {activated(out_.node("BatchNormalization", with_parameters(input().name), attributes), op.relu),
            input().flat};
  }

  Written write(const Join& op) {
    const auto [names, flat] = all_inputs();
    return {activated(out_.node(op.mean ? "Mean" : op.count == 2 ? "Add" : "Sum", names), op.relu), flat};
  }

  Written write(const Multiply&) {
    const auto [names, flat] = all_inputs();
    return {out_.node("Mul", names), flat};
  }

  Written write(const Concat&) {
    const auto [names, flat] = all_inputs();
    return {out_.node("Concat", names, {{"axis", Index{1}}}), flat};
  }

  Written write(const Embedding& op) {
    const std::string rows = out_.node("Gather", {with_parameters("").back(), input().name});
    return {
        reshape(out_.node("Transpose", {rows}, {{"perm", Extents{0, 2, 1}}}), extents(op.output(), false))};
  }

  /// Parameter i with its equal blocks in another order, as the one direction of an LSTM.
  StoredTensor reordered(Index i, const std::vector<Index>& order) const {
    StoredTensor result{stored(i).extents};
    result.extents.insert(result.extents.begin(), 1);
    const Index block = std::ssize(stored(i).values) / std::ssize(order);
    for (const Index which : order)
      std::copy_n(&stored(i).values[which * block], block, std::back_inserter(result.values));
    return result;
  }

  /// ONNX's gates lie in the order input, output, forget, cell, and it has a second bias.
  Written write(const Lstm& op) {
    const std::vector<Index> gates{0, 3, 1, 2};
    StoredTensor bias = reordered(2, gates);
    bias.values.resize(bias.extents.back() *= 2);
    const std::string x = out_.node("Transpose", {reshape(input().name, {op.input.channels, op.input.width})},
                                    {{"perm", Extents{2, 0, 1}}});
    std::vector<std::string> inputs{x, out_.reals(reordered(0, gates)), out_.reals(reordered(1, gates)),
                                    out_.reals(bias)};
    if (op.peepholes) inputs.insert(inputs.end(), {"", "", "", out_.reals(reordered(3, {0, 2, 1}))});
    const std::string y = out_.node("LSTM", inputs, {{"hidden_size", op.hidden}}, op.last_only ? 1 : 0);
    const Extents batch_first = op.last_only ? Extents{1, 2, 0} : Extents{2, 3, 1, 0};
    return {reshape(out_.node("Transpose", {y}, {{"perm", batch_first}}), extents(op.output(), op.last_only)),
            op.last_only};
  }

  /// An operation that says itself which node it is.
  template <class Op>
  Written write(const Op& op) {
    opset = std::max(opset, Op::kOnnxOpset);
    Attributes attributes;
    for (const auto& [name, value] : op.onnx_attributes()) attributes[name] = value;
    return {out_.node(Op::kOnnx, {input().name}, attributes), input().flat};
  }

  Written write(const SoftmaxLoss&) { return {input_as(true), true}; }
  Written write(const DistanceLoss&) { return input(); }

  const Graph& graph_;
  bool channels_last_;  // In the input and the output.
  GraphWriter out_;
  TensorFile weights_;
  std::vector<Written> written_;  // For each of the graph's tensors.
  const Layer* layer_ = nullptr;
};

std::map<std::string, std::string> metadata_of(const TrainedModel& trained) {
  const Model& model = trained.model;
  std::map<std::string, std::string> metadata{{kVersionKey, kMetadataVersion},
                                              {kPreprocessingKey, text_of(model.preprocessing)}};
  if (model.classifies()) metadata[kClassesKey] = nlohmann::json(trained.class_names).dump();
  if (model.picture != model.graph.input()) metadata[kResizeKey] = std::to_string(model.picture.width);
  if (model.picture != model.graph.input() || model.resizing != Resizing{}) {
    metadata[kFitKey] = model.resizing.keeps_aspect ? "shorter_side" : "stretch";
    for (const auto& [name, filter] : filters_by_name()) {
      if (filter == model.resizing.filter) metadata[kFilterKey] = name;
    }
  }
  if (model.fields.headings != Headings{}) metadata[kColumnsKey] = text_of(model.fields.headings);
  if (const auto* loss = std::get_if<DistanceLoss>(&model.graph.layers().back().operation))
    metadata[kLossKey] = loss->squared ? "squared_error" : "absolute_error";
  if (model.graph.task() == Task::reconstruction) metadata[kTargetKey] = "input";
  return metadata;
}

}  // namespace
}  // namespace pragmanet::onnx_io

void pragmanet::save_onnx(const Path& path, const TrainedModel& trained) {
  using namespace onnx_io;
  onnx::ModelProto model;

  model.set_producer_name("pragmanet");
  model.set_producer_version(std::string(kVersion));
  model.mutable_graph()->set_name(trained.model.name);
  Exporter exporter(trained, *model.mutable_graph());
  exporter.run();
  model.set_ir_version(exporter.opset == 13 ? 7 : 9);
  model.add_opset_import()->set_version(exporter.opset);
  for (const auto& [key, value] : metadata_of(trained)) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  if (model.ByteSizeLong() > limits::kOnnxFile)
    throw Error("{} would have {}, and the limit is 2 GiB", path.string(), byte_size(model.ByteSizeLong()));
  replace_file(path, model.SerializeAsString());
}
