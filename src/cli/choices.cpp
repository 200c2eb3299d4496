#include "cli/choices.hpp"

#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "io/model_file.hpp"
#include "io/onnx/onnx.hpp"
#include "io/recipe_reader.hpp"

namespace pragmanet::cli {

namespace {

void choose_batch(Recipe& recipe, const Options& options) {
  if (options.batch && options.batch_per_device)
    throw UsageError("give --batch or --batch-per-device, not both");
  recipe.batch_per_device = options.batch ? 0 : options.batch_per_device.value_or(recipe.batch_per_device);
  recipe.batch = recipe.batch_per_device > 0
                     ? recipe.batch_per_device * options.devices * cluster::place().size
                     : options.batch.value_or(recipe.batch);
  if (options.rate) recipe.rate = *options.rate, recipe.rate_batch = 0;
  recipe.rate_batch = options.rate_batch.value_or(recipe.rate_batch);
}

}  // namespace

Model with_options(Model model, const Options& options) {
  Recipe& recipe = model.recipe;
  recipe.epochs = options.epochs.value_or(recipe.epochs);
  choose_batch(recipe, options);
  recipe.rule.method = options.optimizer.value_or(recipe.rule.method);
  recipe.rule.momentum = options.momentum.value_or(recipe.rule.momentum);
  recipe.decay = options.decay.value_or(recipe.decay);
  recipe.schedule = options.schedule.value_or(recipe.schedule);
  recipe.seed = options.seed.value_or(recipe.seed);
  recipe.shuffle = !options.no_shuffle;
  recipe.validation = options.validation.value_or(recipe.validation);
  if (options.target)
    recipe.target = {recipe.target ? recipe.target->metric : metric_names(model.graph).front(),
                     *options.target};
  if (options.no_augment) recipe.augmentation.reset();
  if (const auto idle = idle_pattern(options.frozen, model.graph, Named::layers))
    throw UsageError("no layer with weights in {} is named like '{}'", model.name, *idle);
  recipe.frozen.insert(recipe.frozen.end(), options.frozen.begin(), options.frozen.end());
  recipe.path_wise = options.path_wise;
  if (options.new_classes && !model.follows_data)
    throw UsageError(
        "--classes auto needs a last layer that gives one score for each class, and whose width isn't set; "
        "{} has none",
        model.name);

  const auto per_channel = [&](const char* option, const std::vector<double>& given,
                               std::vector<double>& values) {
    if (given.empty()) return;
    const Index channels = model.graph.input().channels;
    if (model.graph.vocabulary() > 0)
      throw UsageError("{} reads tokens, which take no {}", model.name, option);
    if (given.size() > 1 && std::ssize(given) != channels)
      throw UsageError("{} has {} numbers, but the input has {}", option, given.size(),
                       counted(channels, "channel"));
    values = given;
  };
  per_channel("--mean", options.mean, model.preprocessing.mean);
  per_channel("--deviation", options.deviation, model.preprocessing.deviation);
  model.preprocessing.transpose |= options.transpose;
  model.preprocessing.label_offset = options.label_offset.value_or(model.preprocessing.label_offset);
  model.fields.input = options.feature.value_or(model.fields.input);
  model.fields.label = options.label.value_or(model.fields.label);
  return model;
}

Model chosen_model(const Options& options) {
  return with_options(load_model(options.model.value(), options.settings), options);
}

DataRequest data_request(const Options& options, const Model& model) {
  const bool synthetic = options.data == "synthetic";
  return {.root = options.data,
          .seed = model.recipe.seed,
          .stream = options.stream,
          .memory = cluster::place().size > 1 ? cluster::memory_share() : available_host_memory(),
          .shape = model.graph.input(),
          .picture = model.picture,
          .any_size = model.follows_features,
          .vocabulary = model.graph.vocabulary(),
          .task = model.graph.task(),
          .outputs = model.follows_data && !synthetic ? 0 : model.outputs(),
          .input_field = model.fields.input,
          .label_field = model.fields.label,
          .raw = model.fields.raw,
          .transpose = model.preprocessing.transpose && !synthetic,
          .label_offset = model.preprocessing.label_offset,
          .skip_bad_images = options.skip_bad_images};
}

Model fit_to_data(const Model& model, const DataSet& data) {
  return fit_to_data(model, std::ssize(data.class_names), data.train.shape);
}

TrainedModel load_trained_model(const Options& options) {
  if (is_onnx(options.weights)) {
    if (options.model)
      throw UsageError("{} holds its own model; leave --model out", options.weights.string());
    return as_it_starts(with_options(load_onnx(options.weights, options.settings), options));
  }
  if (!options.model && !options.settings.empty())
    throw UsageError("--set and --size change the model of --model; saved weights bring their own settings");
  const std::optional<Model> model =
      options.model ? std::optional(load_model(*options.model, options.settings)) : std::nullopt;
  TrainedModel trained = WeightsFile(options.weights).trained_model(model);
  trained.model = with_options(trained.model, options);
  return trained;
}

void require_classes_to_tell_apart(const Model& model, const DataSet& data) {
  if (!model.classifies() || data.class_names.size() > 1) return;
  throw Error("{} has only the class '{}', so there is nothing to learn; is it the right data?",
              data.train.source.string(), data.class_names.front());
}

void require_sound(const Recipe& recipe, const Model& model) {
  if (recipe.path_wise && recipe.paths.empty())
    throw UsageError("--path-wise needs 'paths' in the recipe of {}", model.name);
  if (recipe.schedule == Schedule::step && recipe.milestones.empty())
    throw UsageError("the step schedule needs 'milestones' in the recipe of {}", model.name);
  const bool adam = recipe.rule.method == Method::adam || recipe.rule.method == Method::adamw;
  if (adam && recipe.rule.momentum == 1) throw UsageError("Adam's momentum must be below 1");
  for (Index epoch = 0; epoch < (recipe.path_wise ? std::ssize(recipe.paths) : 1); ++epoch) {
    const std::vector<bool> frozen = recipe.frozen_in(epoch, model.graph);
    bool learns = false;
    for (std::size_t i = 0; i < frozen.size(); ++i)
      learns |= !frozen[i] && !model.graph.layers()[i].parameters.empty();
    if (!learns) throw UsageError("every layer of {} is frozen, so there is nothing to train", model.name);
  }
}

}  // namespace pragmanet::cli
