#pragma once

#include <utility>

#include "pragmanet/pragmanet.hpp"
#include "run/predictor.hpp"
#include "run/stepper.hpp"

namespace pragmanet {

namespace api {

/// No data will widen or narrow it.
inline Model with_fixed_sizes(Model model) {
  model.follows_data = model.follows_features = false;
  return model;
}

}  // namespace api

struct Net::State {
  /// `load` gives the model for the settings.
  static Net make(const Options& options, const std::string& names, const char* call,
                  const std::function<Model(run::Settings&)>& load);

  // With `scores` it is `train`, and otherwise `fit`.
  Scores train(const Path& data, const Options& options, const Callbacks& callbacks, bool scores);
  Scores train(Batch training, Batch validation, const Options& options, const Callbacks& callbacks,
               bool scores);

  /// Its weights may be older than the stepper's.
  const Model& outline() const { return model_; }

  /// It carries its weights and classes, once it has any.
  const Model& model() {
    if (std::exchange(stepper_is_ahead_, false))
      model_.weights = own_weights_ = std::make_shared<std::vector<float>>(stepper->replicas().weights());
    return model_;
  }

  /// Reading them leaves a new model free to follow its data and its seed.
  const std::vector<float>& weights() {
    if (model().weights) first_weights_ = {};
    if (!model_.weights && first_weights_.empty()) first_weights_ = model_.starting_weights();
    return model_.weights ? *model_.weights : first_weights_;
  }

  /// The model's, which nobody else sees.
  std::vector<float>& own_weights() {
    if (model().weights != own_weights_ || own_weights_.use_count() != 2) {
      own_weights_ = std::make_shared<std::vector<float>>(model_.starting_weights());
      model_.weights = own_weights_;
    }
    return *own_weights_;
  }

  Model& changed_model() {
    model();
    placed_.reset();
    return model_;
  }

  void note_update() {
    placed_.reset();
    stepper_is_ahead_ = true;
  }

  run::Predictor& predictor() {
    if (!placed_) placed_ = std::make_unique<run::Predictor>(as_it_starts(model()), execution);
    return *placed_;
  }

  run::Settings settings;
  Execution execution;
  std::vector<Timing> timers;
  std::unique_ptr<run::Stepper> stepper;
  Options stepper_options;  ///< Apart from the rate.
  double rate = 0;          ///< Of the latest gradients' options.

 private:
  /// `load` gives the data for the model as the settings have it.
  Scores train(const run::Settings& own, const Callbacks& callbacks,
               const std::function<DataSet(const Model&)>& load);

  Model model_{.graph = Graph({}, 1)};
  std::shared_ptr<std::vector<float>> own_weights_;
  std::vector<float> first_weights_;
  Index epochs_fitted_ = 0, steps_fitted_ = 0;
  bool stepper_is_ahead_ = false;
  std::unique_ptr<run::Predictor> placed_;
};

}  // namespace pragmanet
