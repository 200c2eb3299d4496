// From settings to a model, and to what it asks of the data.
#pragma once

#include "data/data_set.hpp"
#include "io/model_file.hpp"
#include "io/weights/weights_file.hpp"
#include "run/settings.hpp"

namespace pragmanet::run {

/// Lays --scale, --mean and --deviation over the model's.
Model with_input(Model model, const Settings& settings);

/// Lays the settings over the model's recipe and preprocessing.
Model with_settings(Model model, const Settings& settings);

/// MODEL, with --set and the other settings.
Model chosen_model(const Settings& settings);

/// All of both splits.
DataRequest data_request(const Settings& settings, const Model& model);

/// What a run would be tested on, with the model's own classes.
DataSet load_test_data(const Settings& settings, const Model& model,
                       const std::vector<std::string>& class_names);

Model fit_to_data(const Model& model, const DataSet& data);
using pragmanet::fit_to_data;

/// Throws if pixels would reach a pretrained network on a scale that is only a guess.
void require_known_input(const Model& model, const Samples& samples);

/// Throws unless the layers that its obstacles concern are frozen.
void require_trainable(const Model& model);

/// For `eval` and `predict`.
TrainedModel load_trained_model(const Settings& settings);

/// Throws if the data has only one class.
void require_classes_to_tell_apart(const Model& model, const DataSet& data);

/// Throws if the recipe contradicts itself, or can train nothing.
/// Throws unless any class weights are as many as the classes.
void require_weight_for_each_class(const Model& model);

void require_sound(const Recipe& recipe, const Model& model);

}  // namespace pragmanet::run
