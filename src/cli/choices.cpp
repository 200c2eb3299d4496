#include "cli/choices.hpp"

#include "backend/planner.hpp"
#include "backend/registry.hpp"
#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "io/model_file.hpp"
#include "io/onnx/onnx.hpp"
#include "io/recipe_reader.hpp"

namespace pragmanet::cli {

namespace {

/// A back end that was asked for by name must be the one that runs.
void require_kernels(const Execution& execution, bool by_name) {
  const Device& device = execution.devices.front();
  const Planner planner(execution.backend, device, execution.options);
  const Backend& backend = planner.preferred();
  if (backend.name() != execution.backend) {
    const std::string lack =
        fmt::format("this program has no {} kernels for {}", execution.backend, device.label());
    if (by_name) throw Error("{}; use --backend {}, and see what 'make config' says", lack, backend.name());
    notice(fmt::format("{}, so {} runs instead", lack, backend.name()));
  }
  const Precision precision = execution.options.precision;
  if (precision != Precision::fp32 &&
      (device.kind != Device::Kind::gpu || backend.arithmetic().precision != precision)) {
    throw Error("{} has no {} on {}; use --precision fp32", backend.name(), name_of(precision),
                device.label());
  }
}

/// Collective. Prints where each rank is, and returns the labels of all their devices.
std::vector<std::string> map_ranks(const std::vector<Device>& devices) {
  const cluster::Place& place = cluster::place();
  if (place.size == 1) return {};
  std::string own;
  for (const Device& device : devices) own += (own.empty() ? "" : "\n") + device.label();
  const std::vector<std::string> ranks = cluster::gather_on_all(own),
                                 hosts = cluster::gather_on_all(place.host + " with " +
                                                                counted(host_threads(), "thread"));
  std::vector<std::string> labels;
  for (int rank = 0; rank < place.size; ++rank) {
    notice(fmt::format("rank {} is on {}: {}", rank, hosts[rank], listed(split(ranks[rank], '\n'))));
    std::ranges::copy(split(ranks[rank], '\n'), std::back_inserter(labels));
  }
  return labels;
}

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

void connect_ranks(Execution& execution, const Options& options) {
  if (cluster::place().size == 1) return;
  std::vector<Device> homes(execution.devices.size());
  for (Index i = 0; i < std::ssize(homes); ++i) homes[i] = execution.home(i);
  execution.link = cluster::connect(homes, options.reduction);
}

std::vector<Execution> choose_executions(const Options& options, bool fuse_by_default) {
  const std::vector<Device> devices =
      choose_devices(options.placement, static_cast<int>(options.devices), cluster::place().local_rank);
  const std::vector<std::string> labels = map_ranks(devices);
  std::vector<Execution> executions;
  for (const std::string& backend :
       options.backends.empty() ? std::vector{default_backend()} : options.backends) {
    executions.push_back({.devices = devices,
                          .backend = backend,
                          .options = {options.precision.value_or(Precision::fp32), options.deterministic,
                                      options.map_per_kernel},
                          .fuse = options.fuse.value_or(fuse_by_default),
                          .timers = options.timers,
                          .inference = options.inference,
                          .traced = options.trace.has_value(),
                          .labels = labels});
    require_kernels(executions.back(), !options.backends.empty());
  }
  return executions;
}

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

void require_image_for_each_device(Index batch, Index devices) {
  devices *= cluster::place().size;
  if (devices > batch) {
    throw UsageError("{} devices cannot share a batch of {}; use fewer devices or larger batches", devices,
                     counted(batch, "image"));
  }
}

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
