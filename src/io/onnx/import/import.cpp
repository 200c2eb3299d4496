// An ONNX file becomes a Spec like a model file's, so that whatever is saved from it needs neither ONNX nor
// the original.
#include <algorithm>

#include <cmath>
#include "core/limits.hpp"
#include "device/host/host.hpp"
#include "io/onnx/import/walk.hpp"
#include "io/onnx/onnx.hpp"
#include "io/weights/weights_file.hpp"

namespace pragmanet::onnx_io {
namespace {

using Metadata = std::map<std::string, std::string>;

constexpr Index kStandInBatch = 1009;  // A prime, so that no other extent is likely to pass for it.
constexpr Index kOldestOpset = 6, kNewestOpset = 29;

/// Our LSTM does that itself.
void drop_counting_of_tokens(onnx::GraphProto& graph) {
  auto& nodes = *graph.mutable_node();
  for (onnx::NodeProto& node : nodes) {
    if (node.doc_string() == kUnpadded && node.op_type() == "LSTM" && node.input_size() > 4)
      node.set_input(4, "");
  }
  const auto counts = [](const onnx::NodeProto& node) {
    return node.doc_string() == kUnpadded && node.op_type() != "LSTM";
  };
  nodes.erase(std::remove_if(nodes.begin(), nodes.end(), counts), nodes.end());
}

onnx::ModelProto parse(const Path& path) {
  onnx::ModelProto model;
  if (const Index size = size_of_file(path); size <= limits::kOnnxFile)
    require_host_memory(4.0 * size, "reading " + path.string());
  const std::string bytes = read_file(path, limits::kOnnxFile);
  // The operator sets come after the graph, so a file that ends between two fields lacks them.
  if (!model.ParseFromString(bytes) || !model.has_graph() || model.opset_import_size() == 0)
    throw Error("{} is no ONNX model, or has been cut short", path.string());
  drop_counting_of_tokens(*model.mutable_graph());
  return model;
}

Index opset_of(const onnx::ModelProto& model) {
  Index version = 0;
  for (const onnx::OperatorSetIdProto& set : model.opset_import()) {
    if (set.domain().empty() || set.domain() == "ai.onnx") version = set.version();
  }
  if (version < kOldestOpset || version > kNewestOpset)
    throw Error("its opset is {}; export it with one from {} to {}", version, kOldestOpset, kNewestOpset);
  return version;
}

const onnx::ValueInfoProto& only_input(const onnx::GraphProto& graph) {
  std::set<std::string> constants;
  for (const onnx::TensorProto& tensor : graph.initializer()) constants.insert(tensor.name());
  std::vector<std::string> names;
  const onnx::ValueInfoProto* found = nullptr;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (constants.contains(input.name())) continue;
    names.push_back(input.name());
    found = &input;
  }
  if (names.size() != 1)
    throw Error("it must have one input, but has {}", names.empty() ? "none" : listed(names));
  return *found;
}

/// `size` is like "224" or "240x320".
void resize(Extents& sample, const std::string& size) {
  std::vector<std::string> sides = split(size, 'x');
  if (sides.size() == 1) sides.resize(sample.size() - 1, size);
  if (sides.empty() || sides.size() != sample.size() - 1)
    throw Error("its input has {}, which --size {} does not suit",
                counted(std::ssize(sample) - 1, "spatial dimension"), size);
  for (std::size_t i = 0; i < sides.size(); ++i) {
    if (!kExtent.parse(sides[i])) throw UsageError("--size must be like 224 or 240x320, not '{}'", size);
    sample[i + 1] = kExtent.parse(sides[i]).value();
  }
}

bool is_moving_channels_first(const onnx::NodeProto& transpose, Index dimensions) {
  return transpose.attribute_size() == 1 &&
         std::ranges::equal(transpose.attribute(0).ints(), moving_channels(dimensions, false));
}

Metadata metadata_in(const onnx::ModelProto& model) {
  Metadata metadata;
  for (const auto& entry : model.metadata_props()) metadata[entry.key()] = entry.value();
  return metadata;
}

/// As in Keras's files: the first node that is not element-wise moves the input's last axis to the front.
bool has_channels_last(const onnx::GraphProto& graph, std::string tensor, const Extents& sample) {
  const std::set<std::string> element_wise{"Add", "Sub", "Mul", "Div", "Cast", "Identity"};
  bool reshaped = false;
  for (const onnx::NodeProto& node : graph.node()) {
    const std::string& type = node.op_type();
    if (std::ranges::count(node.input(), tensor) == 0 || node.output_size() == 0 || type == "Shape") continue;
    if (reshaped) return type == "Conv" || type.ends_with("Pool");  // One channel is moved by a Reshape.
    reshaped = type == "Reshape" && sample.back() == 1 && sample.front() != 1;
    if (!reshaped && !element_wise.contains(type))
      return type == "Transpose" && is_moving_channels_first(node, std::ssize(sample) - 1);
    tensor = node.output(0);
  }
  return false;
}

Source source_of(const onnx::ModelProto& model, const Path& path, const ModelSettings& settings) {
  const onnx::ValueInfoProto& input = only_input(model.graph());
  const onnx::TypeProto::Tensor& type = input.type().tensor_type();
  const bool tokens = type.elem_type() == onnx::TensorProto::INT64 && type.shape().dim_size() == 2;
  if ((type.elem_type() != onnx::TensorProto::FLOAT && !tokens) || type.shape().dim_size() < 2 ||
      type.shape().dim_size() > 5)
    throw Error(
        "the input '{}' must be float32, with a batch, channels and up to three spatial axes; or a batch of "
        "int64 tokens",
        input.name());
  Extents sample;
  for (const auto& axis : type.shape().dim()) sample.push_back(axis.dim_value());
  const Index batch = sample.front() > 0 ? sample.front() : kStandInBatch;
  sample.erase(sample.begin());
  const Metadata metadata = metadata_in(model);
  const bool last = sample.size() > 1 &&
                    (metadata.contains(kLayoutKey) ? metadata.at(kLayoutKey) == "channels_last"
                                                   : has_channels_last(model.graph(), input.name(), sample));
  if (last) std::ranges::rotate(sample, sample.end() - 1);
  if (settings.contains("size")) resize(sample, settings.at("size"));
  if (std::ranges::min(sample) < 1)
    throw Error("the input '{}' has no fixed size; give its height and width with --size", input.name());
  if (std::ranges::max(sample) > limits::kExtent || volume_of(sample) > limits::kSample)
    throw Error("the input '{}' is {}, and the limit is 2^20 along an axis and 2^30 in all", input.name(),
                text_of(sample));
  const Index dimensions = std::ssize(sample) - 1;
  const Shape shape = tokens ? Shape{1, 1, sample.front()} : shape_of(sample);
  Extents extents = tokens ? sample : extents_of(shape, dimensions, last);
  extents.insert(extents.begin(), 1);
  Source source{model.graph(),
                std::filesystem::absolute(path).parent_path(),
                opset_of(model),
                batch,
                input.name(),
                signal_of({.shape = shape}, extents, last ? Extents{} : moving_channels(dimensions, true),
                          batch > 1 ? std::optional(BatchAxis{0}) : std::nullopt),
                last};
  if (metadata.contains(kParametersKey)) {
    const std::vector<std::string> names = split(metadata.at(kParametersKey), '\n');
    source.parameters.emplace(names.begin(), names.end());
  }
  return source;
}

/// The graph's output as a list, or as an image whose channels lie as the input's do.
Output output_of(const Source& source, Description& description) {
  const Signal y = walk(source, description);
  const std::string& name = source.graph.output(0).name();
  if (y.rank() < 1 || y.rank() > 5 || y.extents().front() != 1 || y.batch != source.input.batch)
    throw Error("the output '{}' must have the batch as its first axis, and up to four more", name);
  if (y.rank() <= 2) return description.arranged(y, {}, {y.extents().back()});
  Extents sides(y.extents().begin() + 1, y.extents().end());
  const bool last = source.channels_last && y.layout.order().back() == y.rank() - 1;
  if (last) std::ranges::rotate(sides, sides.end() - 1);
  return description.arranged(y, last ? Extents{} : moving_channels(y.rank() - 2, true), shape_of(sides));
}

/// Puts what --input says, or what a file's maker meant, into the record of how pictures are prepared.
void complete_record(Metadata& metadata, const onnx::ModelProto& model, const Source& source,
                     const ModelSettings& settings) {
  const Shape& shape = source.input.source.shape;
  const Index side = std::max(shape.height, shape.width);
  if (metadata.contains(kResizeKey) && settings.contains("size")) {
    const Shape own = source_of(model, ".", {}).input.source.shape;
    const double share =
        1.0 * kExtent.parse(metadata[kResizeKey]).value_or(0) / std::max(own.height, own.width);
    metadata[kResizeKey] = std::to_string(std::lround(side * share));
  }
  if (settings.contains("input")) {
    const std::string& kind = settings.at("input");
    if (kind != "imagenet" && kind != "plain")
      throw UsageError("--input must be imagenet or plain, not '{}'", kind);
    for (const char* key : {kResizeKey, kFitKey, kFilterKey}) metadata.erase(key);
    Preprocessing preprocessing;
    if (kind == "imagenet") {
      if (shape.channels != 3 || shape.height == 1)
        throw UsageError("--input imagenet is for pictures of 3 channels, not {}", to_string(shape));
      preprocessing = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
      metadata.insert({{kResizeKey, std::to_string(side * 256 / 224)},
                       {kFitKey, "shorter_side"},
                       {kFilterKey, "bilinear"}});
    }
    metadata[kPreprocessingKey] = text_of(preprocessing);
  }
  if (metadata.contains(kResizeKey) && model.producer_name() != "pragmanet")
    metadata.insert({{kFitKey, "shorter_side"}, {kFilterKey, "bilinear"}});
}

/// Makes the last layer with weights follow the data, if it alone decides how many scores there are.
void mark_head(Spec& layers) {
  for (std::size_t i = layers.items.size(); i-- > 0;) {
    Spec& layer = layers.items[i];
    const auto has_several = [&](const char* key) { return layer.find(key) && layer[key].items.size() > 1; };
    if (has_several("from") || has_several("scale") || has_several("shift") || layer.find("groups") ||
        layer.find("shape"))
      return;
    for (const char* key : {"outputs", "filters"}) {
      if (layer.find(key)) layer[key] = "classes";
    }
    if (layer.find("tensors")) return;
  }
}

/// These losses apply a sigmoid or a softmax themselves, so a network that ends in one must give it up.
void leave_to_loss(const std::string& loss, Spec& layers) {
  if (layers.items.empty() || (loss != "binary_cross_entropy" && loss != "segmentation")) return;
  const std::string curve = loss == "segmentation" ? "channel_softmax" : "sigmoid";
  Spec& last = layers.items.back();
  if (last.find("activation") && last["activation"].text == curve) last["activation"] = "none";
  if (last["type"].text == curve) layers.items.pop_back();
}

/// Its weights go into `file`.
Spec describe(const Source& source, const ModelSettings& settings, const Metadata& metadata,
              Description& description, TensorFile& file) {
  const Output output = output_of(source, description);
  Spec root;
  const std::vector<const char*> axes{"width", "height", "depth"};
  const Extents sample =
      extents_of(source.input.source.shape,
                 source.input.source.shape.width > 1 ? description.dimensions() : source.input.rank() - 2);
  root["input"]["channels"] = sample.front();
  for (std::size_t i = 1; i < sample.size(); ++i) root["input"][axes[sample.size() - 1 - i]] = sample[i];
  for (const auto& [key, name] :
       {std::pair{kResizeKey, "resize"}, {kFitKey, "fit"}, {kFilterKey, "filter"}}) {
    if (metadata.contains(key)) root["input"][name] = metadata.at(key);
  }
  if (source.input.rank() > 2)
    root["input"]["layout"] = source.channels_last ? "channels_last" : "channels_first";

  const bool scores =
      description.ends_in_softmax || (output.shape.pixels() == 1 && output.shape.channels > 1);
  const std::string type = settings.contains("loss")     ? settings.at("loss")
                           : metadata.contains(kLossKey) ? metadata.at(kLossKey)
                           : scores                      ? "softmax"
                                                         : "squared_error";
  const bool has_classes = type == "softmax" || type == "binary_cross_entropy" || type == "segmentation";
  if (!has_classes && type != "squared_error" && type != "absolute_error") {
    const std::string fault = fmt::format(
        "the loss must be softmax, binary_cross_entropy, segmentation, squared_error or absolute_error, not "
        "'{}'",
        type);
    if (settings.contains("loss")) throw UsageError("{}", fault);
    throw Error("{}", fault);
  }
  if (description.ends_in_softmax && type != "softmax")
    throw Error("it ends in a softmax, so its loss cannot be {}", type);
  Spec layers = description.layers(output, file), loss = layer_of_type(type);
  if (!metadata.contains(kVersionKey)) leave_to_loss(type, layers);
  if (type == "segmentation" && metadata.contains(kMaskKey)) {
    std::vector<std::string> values = split(metadata.at(kMaskKey), ' ');
    values.resize(3);
    loss["cross_entropy"] = values[0], loss["dice"] = values[1], loss["ignore"] = values[2];
  }
  if (has_classes) {
    root["classes"] = output.shape.channels;
    mark_head(layers);
  } else if (metadata.contains(kTargetKey)) {
    loss["target"] = metadata.at(kTargetKey);
  }
  loss["name"] = "loss";
  layers.push_back(loss);
  root["layers"] = layers;
  root["train"]["batch"] = 32;
  root["train"]["lr"] = 0.001;
  for (const char* kind : {"conv", "dense"}) root["train"]["init"][kind] = 0.01;
  return root;
}

std::vector<Obstacle> obstacles_in(const Path& path, const Description& description) {
  std::vector<Obstacle> all;
  if (!description.folded.empty()) {
    all.push_back(
        {fmt::format(
             "{0} has batch norm folded into its convolutions, and would train badly; export it with "
             "'scripts/export_onnx.py timm/NAME {0} --overwrite' (or torchvision/NAME, or FILE.py:NAME), "
             "or train only its last layers, with --freeze",
             path.string()),
         description.folded});
  }
  if (!description.tied.empty()) {
    all.push_back(
        {fmt::format("{} has layers that share weights ({}), which training would pull apart; --freeze them",
                     path.string(), listed(description.tied)),
         description.tied});
  }
  if (!description.derived.empty()) {
    all.push_back(
        {fmt::format(
             "{} computes some layers' weights from others ({}), which training would ignore; --freeze them",
             path.string(), listed(description.derived)),
         description.derived});
  }
  return all;
}

}  // namespace
}  // namespace pragmanet::onnx_io

pragmanet::Model pragmanet::load_onnx(const Path& path, const ModelSettings& settings) {
  using namespace onnx_io;
  for (const auto& [name, value] : settings) {
    if (name != "size" && name != "loss" && name != "input")
      throw UsageError("{} has no parameter '{}'; it has size, input and loss", path.string(), name);
  }
  const onnx::ModelProto proto = parse(path);
  Metadata metadata = metadata_in(proto);
  if (metadata.contains(kVersionKey) && metadata[kVersionKey] != kMetadataVersion) {
    throw Error("{} has format version '{}', and this program reads version {}; use a newer PragmaNet",
                path.string(), metadata[kVersionKey], kMetadataVersion);
  }

  TensorFile file;
  Spec spec;
  std::vector<std::string> constants;
  std::vector<Obstacle> obstacles;
  try {
    const Source source = source_of(proto, path, settings);
    Description description(std::max<Index>(source.input.rank() - 2, 1), source.input.source.shape);
    complete_record(metadata, proto, source, settings);
    spec = describe(source, settings, metadata, description, file);
    if (!source.parameters) constants.assign(description.constants.begin(), description.constants.end());
    obstacles = obstacles_in(path, description);
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    throw Error("{}: {}", path.string(), error.what());
  }

  spec.origin = {std::make_shared<const std::string>(path), 0};
  Model model = read_model(spec);
  if (!constants.empty()) model.caveats = {"these stay constant: " + listed(constants)};
  model.obstacles = obstacles;
  model.weights =
      std::make_shared<const std::vector<float>>(WeightsFile(path, std::move(file)).weights_for(model.graph));
  if (metadata.contains(kPreprocessingKey)) {
    model.preprocessing = parse_preprocessing(metadata.at(kPreprocessingKey), model.graph.input(), path);
    Scale& scale = model.preprocessing.scale;
    if (proto.producer_name() != "pragmanet" && scale.kind == Scale::Kind::by_type &&
        model.graph.input().height > 1)
      scale = {};  // Its mean and deviation are of values from 0 to 1.
  } else {
    settle_input(model);
  }
  if (metadata.contains(kColumnsKey)) model.fields.headings = parse_headings(metadata.at(kColumnsKey), path);
  if (metadata.contains(kClassesKey) && model.names_classes()) {
    model.class_names = parse_class_names(metadata.at(kClassesKey), path);
    require_class_count(model.class_names, model, path);
  }
  return model;
}
