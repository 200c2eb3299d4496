// A model as an ONNX file, with the metadata that brings it back whole.
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "io/model_file.hpp"
#include "io/onnx/export/layers.hpp"
#include "io/onnx/onnx.hpp"
#include "io/weights/weights_file.hpp"
#include "pragmanet/version.hpp"

namespace pragmanet::onnx_io {
namespace {

std::map<std::string, std::string> metadata_of(const TrainedModel& trained) {
  const Model& model = trained.model;
  std::map<std::string, std::string> metadata{{kVersionKey, kMetadataVersion},
                                              {kPreprocessingKey, text_of(model.preprocessing)}};
  for (const Parameter& parameter : model.graph.parameters())
    metadata[kParametersKey] += parameter.spec.is_trained() ? parameter.name + '\n' : "";
  metadata[kLayoutKey] = model.channels_last == true ? "channels_last" : "channels_first";
  if (model.names_classes()) metadata[kClassesKey] = nlohmann::json(trained.class_names).dump();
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
  if (const auto* loss = std::get_if<SegmentationLoss>(&model.graph.layers().back().operation)) {
    metadata[kLossKey] = "segmentation";
    metadata[kMaskKey] = fmt::format("{} {} {}", loss->cross_entropy, loss->dice, loss->ignored);
  }
  if (model.tags()) metadata[kLossKey] = "binary_cross_entropy";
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
  const Index opset = write_layers(trained, *model.mutable_graph());
  model.set_ir_version(opset == 13 ? 7 : opset < 21 ? 9 : 10);
  model.add_opset_import()->set_version(opset);
  for (const auto& [key, value] : metadata_of(trained)) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  if (model.ByteSizeLong() > limits::kOnnxFile)
    throw Error("{} would have {}, and the limit is 2 GiB", path.string(), byte_size(model.ByteSizeLong()));
  replace_file(path, model.SerializeAsString());
}
