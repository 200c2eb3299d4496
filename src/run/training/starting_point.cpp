#include "run/training/starting_point.hpp"

#include <fmt/ranges.h>
#include "core/error.hpp"
#include "core/text.hpp"
#include "io/onnx/onnx.hpp"
#include "run/model.hpp"
#include "train/whitening.hpp"

namespace pragmanet::run {
namespace {

/// Without a record of its input, it counts as bare weights.
TensorFile tensors_in_onnx(const Path& path) {
  const Model model = load_onnx(path, {});
  TensorFile file = to_tensor_file(as_it_starts(model));
  if (model.preprocessing == Preprocessing{}) file.metadata.clear();
  return file;
}

}  // namespace

StartingPoint::StartingPoint(const Settings& settings) : new_head_(settings.model.new_classes) {
  if (!settings.model.init) return;
  const Path& path = *settings.model.init;
  file_ = is_onnx(path) ? WeightsFile(path, tensors_in_onnx(path)) : WeightsFile(path);
  if (file_->describes_itself()) stored_ = file_->stored_model();
}

Model StartingPoint::with_their_input(Model model, const Settings& settings) const {
  if (!file_) return model;
  Preprocessing& ours = model.preprocessing;
  if (!stored_ || stored_->preprocessing.scale.kind == Scale::Kind::by_type) {
    ours.scale = scale_for_bare_weights(model);
  } else if (!settings.model.scale) {
    ours.scale = stored_->preprocessing.scale;
  }
  if (!stored_ || stored_->graph.input().channels != model.graph.input().channels) return model;
  const Preprocessing declared = ours;
  if (settings.model.mean.empty()) ours.mean = stored_->preprocessing.mean;
  if (settings.model.deviation.empty()) ours.deviation = stored_->preprocessing.deviation;
  if (ours != declared) {
    notice(
        fmt::format("the input keeps the mean {} and deviation {} that the weights of --init were trained on",
                    fmt::join(ours.mean, ","), fmt::join(ours.deviation, ",")));
  }
  if (!settings.data.feature) model.fields.headings.inputs = stored_->fields.headings.inputs;
  model.lost_its_input = false;
  return model;
}

std::vector<std::string> StartingPoint::class_names(const Model& model) const {
  if (new_head_) return {};
  return file_ ? file_->class_names() : model.class_names;
}

DataRequest StartingPoint::request(const Settings& settings, const Model& model) const {
  DataRequest request = data_request(settings, model);
  if (const Index stored = stored_outputs(model); stored > 0 && !new_head_) request.outputs = stored;
  return request;
}

Index StartingPoint::stored_outputs(const Model& model) const {
  if (!model.follows_data) return 0;
  return file_ ? file_->outputs_for(model.graph) : model.weights ? model.head_width() : 0;
}

std::vector<float> StartingPoint::weights(const Model& model, const Samples& training) const {
  const Index stored = new_head_ ? stored_outputs(model) : 0;
  const Model given = stored > 0 ? fit_to_data(model, stored, model.graph.input()) : model;
  std::vector<float> weights = file_ ? file_->weights_for(given.graph) : given.starting_weights();
  if (!file_ && !model.weights) whiten(model, training, weights);
  if (stored > 0) weights = with_new_head(given.graph, weights, model);
  return weights;
}

void StartingPoint::report_differences(const Model& model,
                                       const std::vector<std::string>& class_names) const {
  for (const std::string& caveat : model.caveats) notice(caveat);
  if (!file_ && !new_head_ && !model.class_names.empty() && model.class_names != class_names)
    notice(fmt::format("{} was trained on other classes: {}{}", model.name, listed(model.class_names),
                       model.follows_data ? "; --classes auto would replace its last layer" : ""));
  if (!file_ || !stored_) return;
  if (!new_head_ && file_->class_names() != class_names) {
    notice(
        fmt::format("the weights of --init were trained on other classes: {}", listed(file_->class_names())));
  }
  const Preprocessing theirs = stored_->preprocessing;
  if (theirs.label_offset != model.preprocessing.label_offset ||
      theirs.transpose != model.preprocessing.transpose) {
    notice(fmt::format("the weights of --init were trained on other input: --label-offset {}, {} --transpose",
                       theirs.label_offset, theirs.transpose ? "with" : "without"));
  }
}

}  // namespace pragmanet::run
