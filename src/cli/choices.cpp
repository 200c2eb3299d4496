#include "cli/choices.hpp"

#include "backend/planner.hpp"
#include "backend/registry.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "io/model_file.hpp"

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

}  // namespace

std::vector<Execution> choose_executions(const Options& options, bool fuse_by_default) {
  const std::vector<Device> devices = choose_devices(options.placement, static_cast<int>(options.devices));
  std::vector<Execution> executions;
  for (const std::string& backend :
       options.backends.empty() ? std::vector{default_backend()} : options.backends) {
    executions.push_back({.devices = devices,
                          .backend = backend,
                          .options = {options.precision.value_or(Precision::fp32), options.deterministic,
                                      options.map_per_kernel},
                          .fuse = options.fuse.value_or(fuse_by_default),
                          .timers = options.timers});
    require_kernels(executions.back(), !options.backends.empty());
  }
  return executions;
}

Model with_options(Model model, const Options& options) {
  Recipe& recipe = model.recipe;
  recipe = {.epochs = options.epochs.value_or(recipe.epochs),
            .batch = options.batch.value_or(recipe.batch),
            .rate = options.rate.value_or(recipe.rate),
            .momentum = options.momentum.value_or(recipe.momentum),
            .decay = options.decay.value_or(recipe.decay),
            .schedule = options.schedule.value_or(recipe.schedule),
            .seed = options.seed.value_or(recipe.seed),
            .shuffle = !options.no_shuffle};
  model.preprocessing.transpose |= options.transpose;
  model.preprocessing.label_offset = options.label_offset.value_or(model.preprocessing.label_offset);
  return model;
}

DataRequest data_request(const Options& options, const Model& model) {
  return {.root = options.data,
          .shape = model.graph.input(),
          .transpose = model.preprocessing.transpose,
          .label_offset = model.preprocessing.label_offset,
          .skip_bad_images = options.skip_bad_images};
}

TrainedModel load_trained_model(const Options& options) {
  const std::optional<Model> model = options.model ? std::optional(load_model(*options.model)) : std::nullopt;
  TrainedModel trained = WeightsFile(options.weights).trained_model(model);
  trained.model = with_options(trained.model, options);
  return trained;
}

void require_image_for_each_device(Index batch, Index devices) {
  if (devices > batch) {
    throw UsageError("{} devices cannot share a batch of {}; use fewer devices or larger batches", devices,
                     counted(batch, "image"));
  }
}

StartingPoint::StartingPoint(const Options& options) {
  if (options.init) file_.emplace(*options.init);
}

Index StartingPoint::outputs(const Model& model) const {
  if (!model.follows_data) return model.classes();
  return file_ ? file_->outputs_for(model.graph) : 0;
}

std::vector<float> StartingPoint::weights(const Model& model) const {
  return file_ ? file_->weights_for(model.graph) : initial_weights(model.graph, model.recipe.seed);
}

void StartingPoint::report_differences(const Model& model,
                                       const std::vector<std::string>& class_names) const {
  if (!file_ || !file_->describes_itself()) return;
  if (file_->class_names() != class_names) {
    notice(
        fmt::format("the weights of --init were trained on other classes: {}", listed(file_->class_names())));
  }
  if (const Preprocessing theirs = file_->stored_model().preprocessing; theirs != model.preprocessing) {
    notice(fmt::format(
        "the weights of --init were trained on other input: mean {}, deviation {}, --label-offset {}, {} "
        "--transpose",
        theirs.mean, theirs.deviation, theirs.label_offset, theirs.transpose ? "with" : "without"));
  }
}

}  // namespace pragmanet::cli
