#include "run/model.hpp"

#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "io/onnx/onnx.hpp"
#include "nn/spec/model_reader.hpp"

namespace pragmanet::run {

namespace {

void choose_batch(Recipe& recipe, const Settings& settings) {
  if (settings.recipe.batch && settings.recipe.batch_per_device)
    throw UsageError("give --batch or --batch-per-device, not both");
  recipe.batch_per_device =
      settings.recipe.batch ? 0 : settings.recipe.batch_per_device.value_or(recipe.batch_per_device);
  recipe.batch = recipe.batch_per_device > 0
                     ? recipe.batch_per_device * settings.placement.devices * cluster::place().size
                     : settings.recipe.batch.value_or(recipe.batch);
  if (settings.recipe.rate) recipe.rate = *settings.recipe.rate, recipe.rate_batch = 0;
  recipe.rate_batch = settings.recipe.rate_batch.value_or(recipe.rate_batch);
}

void choose_augmentation(std::optional<Augmentation>& augmentation, const RecipeSettings& given) {
  if (given.no_augment) augmentation.reset();
  if (!given.flip && !given.pad && !given.zoom && !given.jitter && !given.mixup) return;
  Augmentation& own = augmentation ? *augmentation : augmentation.emplace();
  own.flip |= given.flip;
  own.pad = given.pad.value_or(own.pad);
  own.zoom = given.zoom.value_or(own.zoom);
  own.jitter = given.jitter.value_or(own.jitter);
  own.mixup = given.mixup.value_or(own.mixup);
}

}  // namespace

Model with_input(Model model, const Settings& settings) {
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
  per_channel("--mean", settings.model.mean, model.preprocessing.mean);
  per_channel("--deviation", settings.model.deviation, model.preprocessing.deviation);
  if (settings.model.scale && model.graph.vocabulary() > 0)
    throw UsageError("{} reads tokens, which take no --scale", model.name);
  if (settings.model.scale) model.preprocessing.scale = {Scale::Kind::fixed, *settings.model.scale};
  if (settings.model.scale || !settings.model.mean.empty() || !settings.model.deviation.empty())
    model.lost_its_input = false;
  return model;
}

Model with_settings(Model model, const Settings& settings) {
  model = with_input(std::move(model), settings);
  Recipe& recipe = model.recipe;
  recipe.epochs = settings.recipe.epochs.value_or(recipe.epochs);
  choose_batch(recipe, settings);
  recipe.rule.method = settings.recipe.optimizer.value_or(recipe.rule.method);
  recipe.rule.momentum = settings.recipe.momentum.value_or(recipe.rule.momentum);
  recipe.decay = settings.recipe.decay.value_or(recipe.decay);
  recipe.schedule = settings.recipe.schedule.value_or(recipe.schedule);
  recipe.seed = settings.recipe.seed.value_or(recipe.seed);
  recipe.shuffle = !settings.recipe.no_shuffle;
  recipe.validation = settings.recipe.validation.value_or(recipe.validation);
  if (settings.recipe.target)
    recipe.target = {recipe.target ? recipe.target->metric : metric_names(model.graph).front(),
                     *settings.recipe.target};
  choose_augmentation(recipe.augmentation, settings.recipe);
  recipe.average = settings.recipe.average.value_or(recipe.average);
  if (settings.recipe.class_weights) recipe.class_weights = settings.recipe.class_weights;
  if (const auto fault = recipe.fault_for(model.graph)) throw UsageError("{}: {}", model.name, *fault);
  recipe.measures_statistics = settings.recipe.measures_statistics.value_or(recipe.measures_statistics);
  for (const std::string& pattern : settings.recipe.frozen) {
    if (!idle_pattern({pattern}, model.graph, Named::layers)) {
      recipe.frozen.push_back(pattern);
    } else if (!idle_pattern({pattern}, model.graph, Named::parameters)) {
      recipe.rate_factors.emplace(recipe.rate_factors.begin(), pattern, 0);
    } else {
      throw UsageError("no layer with weights in {} is named like '{}'", model.name, pattern);
    }
  }
  recipe.path_wise = settings.recipe.path_wise;
  if (settings.model.new_classes && !model.follows_data)
    throw UsageError(
        "--classes auto needs a last layer that gives one score for each class, and whose width isn't set; "
        "{} has none",
        model.name);

  if (settings.data.label) model.fields.headings.answers.clear();
  if (settings.data.feature) model.fields.headings.inputs.clear();
  model.preprocessing.transpose |= settings.data.transpose;
  model.preprocessing.label_offset = settings.data.label_offset.value_or(model.preprocessing.label_offset);
  model.fields.input = settings.data.feature.value_or(model.fields.input);
  model.fields.label = settings.data.label.value_or(model.fields.label);
  return model;
}

Model chosen_model(const Settings& settings) {
  return with_settings(load_model(settings.model.name.value(), settings.model.parameters), settings);
}

DataRequest data_request(const Settings& settings, const Model& model) {
  const bool synthetic = settings.data.root == "synthetic";
  return {.root = settings.data.root,
          .seed = model.recipe.seed,
          .stream = settings.data.stream,
          .memory = cluster::place().size > 1 ? cluster::memory_share() : available_host_memory(),
          .ranks = {cluster::place().rank, cluster::place().size, cluster::gather_on_all},
          .shape = model.graph.input(),
          .picture = model.picture,
          .resizing = model.resizing,
          .scale = scale_asked_by(model),
          .channels_last = model.channels_last,
          .any_size = model.follows_features,
          .vocabulary = model.graph.vocabulary(),
          .task = model.graph.task(),
          .headings = model.fields.headings,
          .outputs = model.follows_data && !synthetic ? 0 : model.head_width(),
          .mask = model.graph.output().with_channels(1),
          .ignored = model.segments()
                         ? std::get<SegmentationLoss>(model.graph.layers().back().operation).ignored
                         : 0,
          .input_field = model.fields.headings.inputs.empty() ? model.fields.input : "",
          .label_field = model.fields.label,
          .raw = model.fields.raw,
          .transpose = model.preprocessing.transpose && !synthetic,
          .label_offset = model.preprocessing.label_offset,
          .numbers_are_positions = settings.data.label_offset || model.preprocessing.label_offset > 0,
          .skip_bad_images = settings.data.skip_bad_images};
}

DataSet load_test_data(const Settings& settings, const Model& model,
                       const std::vector<std::string>& class_names) {
  DataRequest request = data_request(settings, model);
  request.train = 0;
  request.any_size = false;
  request.class_names = class_names;
  request.outputs = model.head_width();
  return load_data(request);
}

Model fit_to_data(const Model& model, const DataSet& data) {
  Model fitted = fit_to_data(model, std::ssize(data.class_names), data.train.shape);
  require_weight_for_each_class(fitted);
  Scale& scale = fitted.preprocessing.scale;
  if (model.graph.vocabulary() == 0 && scale.kind != Scale::Kind::by_type) scale = data.scale;
  fitted.fields.headings = data.headings;
  fitted.lost_its_input = false;
  return fitted;
}

void require_known_input(const Model& model, const Samples& samples) {
  if (!model.lost_its_input || samples.scale == 1 || samples.source == "synthetic") return;
  throw Error(
      "{} is trained, but has no record of how its input was prepared; give --mean and --deviation, or "
      "--input imagenet, or --input plain for values from 0 to 1, or --scale 1 for the values as they are",
      model.name);
}

void require_trainable(const Model& model) {
  for (const Obstacle& obstacle : model.obstacles) {
    const auto is_frozen = [&](const std::string& layer) { return matches(model.recipe.frozen, layer); };
    if (!std::ranges::all_of(obstacle.layers, is_frozen)) throw Error("{}", obstacle.reason);
  }
}

TrainedModel load_trained_model(const Settings& settings) {
  if (is_onnx(settings.model.weights)) {
    if (settings.model.name)
      throw UsageError("{} holds its own model; leave --model out", settings.model.weights.string());
    return as_it_starts(
        with_settings(load_onnx(settings.model.weights, settings.model.parameters), settings));
  }
  if (!settings.model.name && !settings.model.parameters.empty())
    throw UsageError(
        "--set, --size and --input change the model of --model; saved weights bring their own settings");
  const std::optional<Model> model =
      settings.model.name ? std::optional(load_model(*settings.model.name, settings.model.parameters))
                          : std::nullopt;
  TrainedModel trained = WeightsFile(settings.model.weights).trained_model(model);
  trained.model = with_settings(trained.model, settings);
  return trained;
}

void require_classes_to_tell_apart(const Model& model, const DataSet& data) {
  if (!model.classifies() || data.class_names.size() > 1) return;
  throw Error("{} has only the class '{}', so there is nothing to learn; is it the right data?",
              data.train.source.string(), data.class_names.front());
}

void require_weight_for_each_class(const Model& model) {
  const std::optional<ClassWeights>& weights = model.recipe.class_weights;
  if (weights && !weights->given.empty() && std::ssize(weights->given) != model.outputs())
    throw Error("there are {} for {}", counted(std::ssize(weights->given), "class weight"),
                counted(model.outputs(), "class"));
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

}  // namespace pragmanet::run
