// From options to a model, and to what it asks of the data.
#pragma once

#include "cli/options.hpp"
#include "data/data_set.hpp"
#include "io/model_file.hpp"
#include "io/weights_file.hpp"

namespace pragmanet::cli {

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

/// Throws if the data has only one class.
void require_classes_to_tell_apart(const Model& model, const DataSet& data);

/// Throws if the recipe contradicts itself, or can train nothing.
void require_sound(const Recipe& recipe, const Model& model);

}  // namespace pragmanet::cli
