#include "cli/starting_point.hpp"

#include "cli/choices.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "io/onnx/onnx.hpp"

namespace pragmanet::cli {

StartingPoint::StartingPoint(const Options& options) : new_head_(options.new_classes) {
  if (options.init && is_onnx(*options.init))
    throw UsageError(
        "an ONNX file is a model with its weights: name it in the model's place, not with --init");
  if (options.init) file_.emplace(*options.init);
}

DataRequest StartingPoint::request(const Options& options, const Model& model) const {
  if (!options.inference) require_sound(model.recipe, model);
  DataRequest request = data_request(options, model);
  if (const Index stored = stored_outputs(model); stored > 0 && !new_head_) request.outputs = stored;
  return request;
}

Index StartingPoint::stored_outputs(const Model& model) const {
  if (!model.follows_data) return 0;
  return file_ ? file_->outputs_for(model.graph) : model.weights ? model.outputs() : 0;
}

std::vector<float> StartingPoint::weights(const Model& model) const {
  const Index stored = new_head_ ? stored_outputs(model) : 0;
  const Model given = stored > 0 ? fit_to_data(model, stored, model.graph.input()) : model;
  std::vector<float> weights = file_ ? file_->weights_for(given.graph) : given.starting_weights();
  if (stored > 0) weights = with_new_head(given.graph, weights, model);
  return weights;
}

void StartingPoint::report_differences(const Model& model,
                                       const std::vector<std::string>& class_names) const {
  for (const std::string& caveat : model.caveats) notice(caveat);
  if (!file_ && !new_head_ && !model.class_names.empty() && model.class_names != class_names)
    notice(fmt::format("{} was trained on other classes; --classes auto would replace its last layer",
                       model.name));
  if (!file_ || !file_->describes_itself()) return;
  if (!new_head_ && file_->class_names() != class_names) {
    notice(
        fmt::format("the weights of --init were trained on other classes: {}", listed(file_->class_names())));
  }
  if (const Preprocessing theirs = file_->stored_model().preprocessing; theirs != model.preprocessing) {
    notice(fmt::format(
        "the weights of --init were trained on other input: mean {}, deviation {}, --label-offset {}, {} "
        "--transpose",
        theirs.mean.front(), theirs.deviation.front(), theirs.label_offset,
        theirs.transpose ? "with" : "without"));
  }
}

}  // namespace pragmanet::cli
