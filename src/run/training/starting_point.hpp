#pragma once

#include <optional>

#include "data/data_set.hpp"
#include "io/weights/weights_file.hpp"
#include "run/settings.hpp"

namespace pragmanet::run {

/// Where training starts: the weights of --init, the model's own, or random ones.
class StartingPoint {
 public:
  explicit StartingPoint(const Settings& settings);

  /// The model with the input that the weights of --init were trained on, as far as no option says otherwise.
  Model with_their_input(Model model, const Settings& settings) const;

  /// Those of the weights, unless their last layer is to be replaced.
  std::vector<std::string> class_names(const Model& model) const;

  /// With room for as many classes as the weights have, unless their last layer is to be replaced.
  DataRequest request(const Settings& settings, const Model& model) const;

  std::vector<float> weights(const Model& model, const Samples& training) const;

  /// Notices for weights that were trained on something else. That may be meant, as in fine-tuning.
  void report_differences(const Model& model, const std::vector<std::string>& class_names) const;

 private:
  /// 0 if there are no weights, or the model can have only one number of classes.
  Index stored_outputs(const Model& model) const;

  bool new_head_;
  std::optional<WeightsFile> file_;
  std::optional<Model> stored_;  // In that file, if it is ours.
};

}  // namespace pragmanet::run
