#pragma once

#include <optional>

#include "cli/options.hpp"
#include "data/data_set.hpp"
#include "io/weights_file.hpp"

namespace pragmanet::cli {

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
