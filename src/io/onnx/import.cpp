// An ONNX file becomes a model file, so that whatever is saved from it needs neither ONNX nor the original.
#include <algorithm>

#include "core/limits.hpp"
#include "device/host.hpp"
#include "io/onnx/onnx.hpp"
#include "io/onnx/walk.hpp"
#include "io/weights_file.hpp"

namespace pragmanet {
namespace {

using namespace onnx_io;
using Metadata = std::map<std::string, std::string>;

constexpr Index kStandInBatch = 1009;  // A prime, so that no other extent is likely to pass for it.
constexpr Index kOldestOpset = 6, kNewestOpset = 23;

onnx::ModelProto parse(const Path& path) {
  onnx::ModelProto model;
  if (const Index size = size_of_file(path); size <= limits::kOnnxFile)
    require_host_memory(4.0 * size, "reading " + path.string());
  const std::string bytes = read_file(path, limits::kOnnxFile);
  // The operator sets come after the graph, so a file that ends between two fields lacks them.
  if (!model.ParseFromString(bytes) || !model.has_graph() || model.opset_import_size() == 0)
    throw Error("{} is no ONNX model, or has been cut short", path.string());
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

Source source_of(const onnx::ModelProto& model, const Path& path, const Settings& settings) {
  const onnx::ValueInfoProto& input = only_input(model.graph());
  const onnx::TypeProto::Tensor& type = input.type().tensor_type();
  if (type.elem_type() != onnx::TensorProto::FLOAT || type.shape().dim_size() < 2 ||
      type.shape().dim_size() > 5)
    throw Error("the input '{}' must be float32, with a batch, channels and up to three spatial axes",
                input.name());
  Extents sample;
  for (const auto& axis : type.shape().dim()) sample.push_back(axis.dim_value());
  const Index batch = sample.front() > 0 ? sample.front() : kStandInBatch;
  sample.erase(sample.begin());
  if (settings.contains("size")) resize(sample, settings.at("size"));
  if (std::ranges::min(sample) < 1)
    throw Error("the input '{}' has no fixed size; give its height and width with --size", input.name());
  if (std::ranges::max(sample) > limits::kExtent || volume_of(sample) > limits::kSample)
    throw Error("the input '{}' is {}, and the limit is 2^20 along an axis and 2^30 in all", input.name(),
                text_of(sample));
  Extents sides = sample;
  sides.insert(sides.begin() + 1, 4 - sides.size(), 1);
  return {model.graph(),   std::filesystem::absolute(path).parent_path(),
          opset_of(model), batch,
          input.name(),    {.shape = {sides[0], sides[2], sides[3], sides[1]}, .extents = sample}};
}

/// Makes the last layer with weights follow the data, if it alone decides how many scores there are.
void mark_head(YAML::Node layers) {
  for (std::size_t i = layers.size(); i-- > 0;) {
    YAML::Node layer = layers[i];
    const YAML::Node& keys = layer;
    const auto has_several = [&](const char* key) { return keys[key] && keys[key].size() > 1; };
    if (has_several("from") || has_several("scale") || has_several("shift") || keys["groups"]) return;
    if (keys["outputs"] || keys["filters"]) layer[keys["outputs"] ? "outputs" : "filters"] = "classes";
    if (keys["tensors"]) return;
  }
}

/// The model file, with its weights in `file`.
std::string describe(const Source& source, const Settings& settings, const Metadata& metadata,
                     Description& description, TensorFile& file) {
  const Signal output = walk(source, description);
  if (output.is_flattened())
    throw Error("the output '{}' is a flattened image; leave it as it was", source.graph.output(0).name());
  YAML::Node root;
  const std::vector<const char*> axes{"width", "height", "depth"};
  const Extents& sample = source.input.extents;
  root["input"]["channels"] = number(sample.front());
  for (std::size_t i = 1; i < sample.size(); ++i)
    root["input"][axes[sample.size() - 1 - i]] = number(sample[i]);
  if (metadata.contains(kResizeKey) && !settings.contains("size"))
    root["input"]["resize"] = metadata.at(kResizeKey);

  const bool scores =
      description.ends_in_softmax || (output.shape.pixels() == 1 && output.shape.channels > 1);
  const std::string type = settings.contains("loss")     ? settings.at("loss")
                           : metadata.contains(kLossKey) ? metadata.at(kLossKey)
                           : scores                      ? "softmax"
                                                         : "squared_error";
  if (type != "softmax" && type != "squared_error" && type != "absolute_error") {
    const std::string fault =
        fmt::format("the loss must be softmax, squared_error or absolute_error, not '{}'", type);
    if (settings.contains("loss")) throw UsageError("{}", fault);
    throw Error("{}", fault);
  }
  if (description.ends_in_softmax && type != "softmax")
    throw Error("it ends in a softmax, so its loss cannot be {}", type);
  YAML::Node layers = description.layers(output, file), loss = layer_of_type(type);
  if (type == "softmax") {
    root["classes"] = number(output.shape.size());
    mark_head(layers);
  } else if (metadata.contains(kTargetKey)) {
    loss["target"] = metadata.at(kTargetKey);
  }
  loss["name"] = "loss";
  layers.push_back(loss);
  root["layers"] = layers;
  root["train"] = YAML::Load("{batch: 32, lr: 0.001, init: {conv: 0.01, dense: 0.01}}");
  return YAML::Dump(root);
}

/// PyTorch's two exporters each leave a mark on the names of what they fold.
bool has_folded_batch_norm(const TensorFile& file) {
  return std::ranges::any_of(file.tensors, [](const auto& entry) {
    return entry.first.starts_with("onnx::Conv_") || entry.first.ends_with(".weight_bias");
  });
}

std::vector<std::string> caveats(const Path& path, const Description& description, const TensorFile& file) {
  std::vector<std::string> all;
  if (has_folded_batch_norm(file)) {
    all.push_back(
        fmt::format("{} has batch norm folded into its convolutions, so it will train badly and its weights "
                    "won't load back; scripts/export_onnx.py keeps them apart",
                    path.string()));
  }
  if (const auto& names = description.untied; !names.empty())
    all.push_back(fmt::format("each layer trains its own copy of: {}", listed({names.begin(), names.end()})));
  if (const auto& names = description.constants; !names.empty())
    all.push_back(fmt::format("these stay constant: {}", listed({names.begin(), names.end()})));
  return all;
}

}  // namespace

Model load_onnx(const Path& path, const Settings& settings) {
  for (const auto& [name, value] : settings) {
    if (name != "size" && name != "loss")
      throw UsageError("{} has no parameter '{}'; it has size and loss", path.string(), name);
  }
  const onnx::ModelProto proto = parse(path);
  Metadata metadata;
  for (const auto& entry : proto.metadata_props()) metadata[entry.key()] = entry.value();
  if (metadata.contains(kVersionKey) && metadata[kVersionKey] != kMetadataVersion) {
    throw Error("{} has format version '{}', and this program reads version {}; use a newer PragmaNet",
                path.string(), metadata[kVersionKey], kMetadataVersion);
  }

  TensorFile file;
  std::string text;
  std::vector<std::string> warnings;
  try {
    const Source source = source_of(proto, path, settings);
    Description description(std::max<Index>(std::ssize(source.input.extents) - 1, 1));
    text = describe(source, settings, metadata, description, file);
    warnings = caveats(path, description, file);
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    throw Error("{}: {}", path.string(), error.what());
  }

  Model model = parse_model(text, path.string());
  model.caveats = warnings;
  model.weights =
      std::make_shared<const std::vector<float>>(WeightsFile(path, std::move(file)).weights_for(model.graph));
  if (metadata.contains(kPreprocessingKey))
    model.preprocessing = parse_preprocessing(metadata.at(kPreprocessingKey), model.graph.input(), path);
  if (metadata.contains(kClassesKey) && model.classifies()) {
    model.class_names = parse_class_names(metadata.at(kClassesKey), path);
    require_class_count(model.class_names, model, path);
  }
  return model;
}

}  // namespace pragmanet
