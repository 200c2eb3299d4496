// From options to what the commands work with.
#pragma once

#include <optional>

#include "cli/options.hpp"
#include "data/data_set.hpp"
#include "io/model_file.hpp"
#include "io/weights_file.hpp"
#include "train/execution.hpp"

namespace pragmanet::cli {

/// One for each back end.
std::vector<Execution> choose_executions(const Options& options, bool fuse_by_default = true);

inline Execution choose_execution(const Options& options, bool fuse_by_default = true) {
  return choose_executions(options, fuse_by_default).front();
}

/// Lays the options over the model's recipe and preprocessing.
Model with_options(Model model, const Options& options);

/// MODEL, with --set and the other options.
Model chosen_model(const Options& options);

/// All of both splits.
DataRequest data_request(const Options& options, const Model& model);

Model fit_to_data(const Model& model, const DataSet& data);
using pragmanet::fit_to_data;

/// For `eval` and `predict`.
TrainedModel load_trained_model(const Options& options);

/// Collective. Gives it the link that training needs if there are other ranks.
void connect_ranks(Execution& execution, const Options& options);

/// Throws if the recipe contradicts itself, or can train nothing.
void require_sound(const Recipe& recipe, const Model& model);

/// Throws if some device would get no image of a batch. `devices` are on each rank.
void require_image_for_each_device(Index batch, Index devices);

/// Where training starts: the weights of --init, the model's own, or random ones.
class StartingPoint {
 public:
  explicit StartingPoint(const Options& options);

  /// With room for as many classes as the weights have, unless their last layer is to be replaced. Throws if
  /// the recipe can train nothing.
  DataRequest request(const Options& options, const Model& model) const;

  std::vector<float> weights(const Model& model) const;

  /// Notices for weights that were trained on something else. That may be meant, as in fine-tuning.
  void report_differences(const Model& model, const std::vector<std::string>& class_names) const;

 private:
  /// 0 if there are no weights, or the model can have only one number of classes.
  Index stored_outputs(const Model& model) const;

  bool new_head_;
  std::optional<WeightsFile> file_;
};

}  // namespace pragmanet::cli
