// From options to what the commands work with.
#pragma once

#include <optional>

#include "cli/options.hpp"
#include "data/data_set.hpp"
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

/// All of both splits.
DataRequest data_request(const Options& options, const Model& model);

/// For `eval` and `predict`.
TrainedModel load_trained_model(const Options& options);

/// Throws if some device would get no image of a batch.
void require_image_for_each_device(Index batch, Index devices);

/// Where training starts: the weights of --init, or random ones.
class StartingPoint {
 public:
  explicit StartingPoint(const Options& options);

  /// The classes that the model has room for, or 0 if the data is to decide.
  Index outputs(const Model& model) const;

  std::vector<float> weights(const Model& model) const;

  /// Notices for weights that were trained on something else. That may be meant, as in fine-tuning.
  void report_differences(const Model& model, const std::vector<std::string>& class_names) const;

 private:
  std::optional<WeightsFile> file_;
};

}  // namespace pragmanet::cli
