#include <algorithm>

#include "api/arrays.hpp"
#include "api/options.hpp"
#include "api/state.hpp"
#include "data/classes.hpp"
#include "data/scale.hpp"
#include "io/onnx/onnx.hpp"
#include "run/training/training_run.hpp"

namespace pragmanet {
namespace {

using api::in_own_words, api::with_fixed_sizes;

Scores scores_of(const Evaluation& evaluation) {
  Scores scores(evaluation.metrics.begin(), evaluation.metrics.end());
  scores["loss"] = evaluation.loss;
  return scores;
}

Model carrying(TrainedModel trained) {
  trained.model.class_names = std::move(trained.class_names);
  trained.model.weights = std::make_shared<const std::vector<float>>(std::move(trained.weights));
  return with_fixed_sizes(std::move(trained.model));
}

class Caller final : public Observer {
 public:
  explicit Caller(const Callbacks& callbacks) : callbacks_(callbacks) {}

  void on_step(const StepEvent& event) override {
    const StepResult& result = event.result;
    epochs = event.epoch + 1, steps = event.step + 1;
    stops_ = callbacks_.on_step && !callbacks_.on_step({event.epoch, event.step, event.steps, result.images,
                                                        result.loss, event.rate, result.ms()});
  }

  void on_epoch(const EpochEvent& event) override {
    if (callbacks_.on_epoch)
      callbacks_.on_epoch(
          {event.epoch, event.loss, event.ms, event.test ? scores_of(*event.test) : Scores{}});
  }

  bool asks_to_stop() const override { return stops_; }

  Index epochs = 0, steps = 0;  ///< That have been begun.

 private:
  const Callbacks& callbacks_;
  bool stops_ = false;
};

DataSet data_in(const run::Settings& settings, const Model& model) {
  DataRequest request = run::data_request(settings, model);
  request.validation = model.recipe.validation;
  return load_data(request);
}

/// Weights that came with a model keep their classes, whichever the arrays have.
DataSet data_in(Batch training, Batch validation, const Model& model) {
  DataSet data{.class_names = model.segments() ? numbered_classes(model.head_width()) : class_names_of(model),
               .train = api::samples_in(training.inputs, training.answers, model)};
  if (model.classifies() && model.follows_data && !model.weights)
    data.class_names = numbered_classes(std::ranges::max(data.train.labels) + 1);
  data.scale = apply_scale(scale_asked_by(model), model.graph.input(), data.train);
  if (validation.inputs.size > 0) {
    const Model fitted = with_fixed_sizes(run::fit_to_data(model, data));
    data.validation = api::samples_in(validation.inputs, validation.answers, fitted);
    apply_scale(data.scale, fitted.graph.input(), data.validation);
  } else if (model.recipe.validation > 0) {
    data.validation = split_off(data.train, model.recipe.validation, model.recipe.seed + 1);
  }
  return data;
}

std::vector<std::int64_t> with_channels_last(const Shape& shape, Index dimensions) {
  const std::vector<Index> all{shape.depth, shape.height, shape.width, shape.channels};
  return {all.end() - dimensions - 1, all.end()};
}

}  // namespace

Net Net::State::make(const Options& options, const std::string& names, const char* call,
                     const std::function<Model(run::Settings&)>& load) {
  return in_own_words([&] {
    run::Settings settings = api::with_options({}, options, names, call);
    auto state = std::make_unique<State>();
    state->model_ = run::with_input(load(settings), settings);
    state->settings = {.placement = settings.placement, .output = {.keeps_files = false}};
    state->execution = run::choose_execution(settings);
    return Net(std::move(state));
  });
}

Scores Net::State::train(const run::Settings& own, const Callbacks& callbacks,
                         const std::function<DataSet(const Model&)>& load) {
  Model chosen = run::with_settings(model(), own);
  if (!own.output.ends_in_test)
    chosen.recipe.earlier_epochs = epochs_fitted_, chosen.recipe.earlier_steps = steps_fitted_;
  run::TrainingRun training(own, chosen, execution);
  training.take(load(chosen));
  placed_.reset();
  stepper.reset();
  training.prepare();
  StepTimes times;
  Caller caller(callbacks);
  const std::optional<Evaluation> test = training.run({&times, &caller}, own.output.ends_in_test ? 0 : 1);

  epochs_fitted_ += caller.epochs, steps_fitted_ += caller.steps;
  Model fitted = training.model();
  fitted.recipe = model().recipe;
  fitted.recipe.seed = chosen.recipe.seed;  // It says which samples were held out.
  stepper.reset();                          // The callback may have made one.
  changed_model() = carrying({std::move(fitted), training.data().class_names, training.weights()});
  timers.clear();
  for (const KernelTime& kernel : times.kernels())
    timers.push_back({kernel.name, std::string(name_of(kernel.pass)), kernel.backend, kernel.ms.median});
  return test ? scores_of(*test) : Scores{};
}

Net::Net(std::unique_ptr<State> state) : state_(std::move(state)) {}
Net::Net(Net&&) noexcept = default;
Net& Net::operator=(Net&&) noexcept = default;
Net::~Net() = default;

Net Net::from_model(const std::string& model, const Options& options) {
  return State::make(options, api::kOfNet, "a new net",
                     [&](auto& settings) { return load_model(model, settings.model.parameters); });
}

Net Net::from_yaml(const std::string& text, const Options& options) {
  return State::make(options, api::kOfNet, "a new net",
                     [&](auto& settings) { return parse_model(text, "model", settings.model.parameters); });
}

Net Net::from_weights(const Path& file, const Options& options) {
  return State::make(options, fmt::format("model {}", api::kOfNet), "from_weights",
                     [&](run::Settings& settings) {
                       settings.model.weights = file;
                       return carrying(run::load_trained_model(settings));
                     });
}

Scores Net::State::train(const Path& data, const Options& options, const Callbacks& callbacks, bool scores) {
  return in_own_words([&] {
    run::Settings own = api::with_options(
        settings, options, fmt::format("{} {}", api::kOfRecipe, api::kOfFiles), scores ? "train" : "fit");
    own.data.root = data;
    own.output.ends_in_test = scores;
    return train(own, callbacks, [&](const Model& model) { return data_in(own, model); });
  });
}

Scores Net::State::train(Batch training, Batch validation, const Options& options, const Callbacks& callbacks,
                         bool scores) {
  return in_own_words([&] {
    run::Settings own = api::with_options(settings, options, api::kOfRecipe,
                                          scores ? "train, on arrays," : "fit, on arrays,");
    own.output.ends_in_test = scores;
    return train(own, callbacks, [&](const Model& model) { return data_in(training, validation, model); });
  });
}

Scores Net::train(const Path& data, const Options& options, const OnStep& on_step) {
  return state_->train(data, options, {on_step}, true);
}

Scores Net::train(Array inputs, Array answers, const Options& options, const OnStep& on_step) {
  return state_->train({inputs, answers}, {}, options, {on_step}, true);
}

void Net::fit(const Path& data, const Options& options, const Callbacks& callbacks) {
  state_->train(data, options, callbacks, false);
}

void Net::fit(Batch training, Batch validation, const Options& options, const Callbacks& callbacks) {
  state_->train(training, validation, options, callbacks, false);
}

Scores Net::evaluate(const Path& data, const Options& options) {
  return in_own_words([&] {
    run::Settings settings = api::with_options(state_->settings, options, api::kOfFiles, "evaluate");
    settings.data.root = data;
    const Model model = run::with_settings(state_->outline(), settings);
    return scores_of(state_->predictor().evaluate(run::load_test_data(settings, model, class_names()).test));
  });
}

Scores Net::evaluate(Array inputs, Array answers) {
  return in_own_words([&] {
    Samples samples = api::samples_in(inputs, answers, with_fixed_sizes(state_->outline()));
    prepare_for_prediction(samples, run::data_request({}, state_->outline()));
    return scores_of(state_->predictor().evaluate(samples));
  });
}

std::vector<float> Net::predict(Array inputs) {
  return in_own_words(
      [&] { return state_->predictor().predict(api::samples_in(inputs, state_->outline())).outputs; });
}

std::vector<float> Net::predict_pictures(const std::vector<Path>& files) {
  if (files.empty()) throw Error("no picture was given");
  std::vector<LabelledFile> pictures(files.size());
  std::ranges::transform(files, pictures.begin(), [](const Path& file) { return LabelledFile{file}; });
  return in_own_words([&] { return state_->predictor().predict(pictures, {}).outputs; });
}

void Net::save(const Path& file) const { save_trained_model(file, as_it_starts(state_->model())); }

void Net::export_onnx(const Path& file) const { save_onnx(file, as_it_starts(state_->model())); }

std::vector<Timing> Net::timers() const { return state_->timers; }

std::vector<std::int64_t> Net::input_shape() const {
  const Graph& graph = state_->outline().graph;
  return with_channels_last(graph.input(), graph.dimensions());
}

std::vector<std::int64_t> Net::output_shape() const {
  const Graph& graph = state_->outline().graph;
  const Shape& shape = graph.output();
  return with_channels_last(shape, shape.pixels() == 1
                                       ? 0
                                       : std::max<Index>(graph.dimensions(), shape.depth > 1    ? 3
                                                                             : shape.height > 1 ? 2
                                                                                                : 1));
}

std::map<std::string, std::string> Net::facts() const {
  constexpr std::array kTasks{"classification", "regression", "reconstruction", "segmentation", "tagging"};
  const Model& model = state_->outline();
  std::map<std::string, std::string> all{{"name", model.name},
                                         {"task", kTasks.at(static_cast<std::size_t>(model.graph.task()))},
                                         {"epochs", std::to_string(model.recipe.epochs)}};
  if (model.channels_last) all["layout"] = *model.channels_last ? "channels_last" : "channels_first";
  if (model.follows_features) all["features"] = "open";
  return all;
}

std::int64_t Net::outputs() const { return state_->outline().outputs(); }

std::vector<std::string> Net::class_names() const { return class_names_of(state_->outline()); }

}  // namespace pragmanet
