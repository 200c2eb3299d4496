#include <algorithm>

#include "api/arrays.hpp"
#include "api/options.hpp"
#include "data/classes.hpp"
#include "data/scale.hpp"
#include "run/predictor.hpp"
#include "run/training/training_run.hpp"

namespace pragmanet {
namespace {

using api::in_own_words;

Scores scores_of(const Evaluation& evaluation) {
  Scores scores(evaluation.metrics.begin(), evaluation.metrics.end());
  scores["loss"] = evaluation.loss;
  return scores;
}

/// No data will widen or narrow it.
Model with_fixed_sizes(Model model) {
  model.follows_data = model.follows_features = false;
  return model;
}

Model carrying(TrainedModel trained) {
  trained.model.class_names = std::move(trained.class_names);
  trained.model.weights = std::make_shared<const std::vector<float>>(std::move(trained.weights));
  return with_fixed_sizes(std::move(trained.model));
}

class Caller final : public Observer {
 public:
  explicit Caller(const OnStep& on_step) : on_step_(on_step) {}

  void on_step(const StepEvent& event) override {
    const StepResult& result = event.result;
    stops_ = on_step_ && !on_step_({event.epoch, event.step, event.steps, result.images, result.loss,
                                    event.rate, result.ms()});
  }

  bool asks_to_stop() const override { return stops_; }

 private:
  const OnStep& on_step_;
  bool stops_ = false;
};

}  // namespace

struct Net::State {
  /// `load` gives the model for the settings.
  static Net make(const Options& options, const std::string& names, const char* call,
                  const std::function<Model(run::Settings&)>& load) {
    return in_own_words([&] {
      run::Settings settings = api::with_options({}, options, names, call);
      Model model = run::with_input(load(settings), settings);
      return Net(
          std::make_unique<State>(State{{.placement = settings.placement, .output = {.keeps_files = false}},
                                        std::move(model),
                                        run::choose_execution(settings)}));
    });
  }

  /// `load` gives the data for the model as the settings have it.
  Scores train(const run::Settings& own, const OnStep& on_step,
               const std::function<DataSet(const Model&)>& load) {
    const Model chosen = run::with_settings(model, own);
    run::TrainingRun training(own, chosen, execution);
    training.take(load(chosen));
    placed.reset();
    training.prepare();
    StepTimes times;
    Caller caller(on_step);
    const Evaluation test = training.run({&times, &caller}, 0).value();
    placed.reset();  // The callback may have made one.

    Model fitted = training.model();
    fitted.recipe = model.recipe;
    fitted.recipe.seed = chosen.recipe.seed;  // It says which samples were held out.
    model = carrying({std::move(fitted), training.data().class_names, training.weights()});
    timers.clear();
    for (const KernelTime& kernel : times.kernels())
      timers.push_back({kernel.name, std::string(name_of(kernel.pass)), kernel.backend, kernel.ms.median});
    return scores_of(test);
  }

  run::Predictor& predictor() {
    if (!placed) placed = std::make_unique<run::Predictor>(as_it_starts(model), execution);
    return *placed;
  }

  run::Settings settings;
  Model model;  ///< It carries its weights and classes, once it has any.
  Execution execution;
  std::vector<Timing> timers;
  std::unique_ptr<run::Predictor> placed;
};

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

Scores Net::train(const Path& data, const Options& options, const OnStep& on_step) {
  return in_own_words([&] {
    run::Settings settings = api::with_options(state_->settings, options,
                                               fmt::format("{} {}", api::kOfRecipe, api::kOfFiles), "train");
    settings.data.root = data;
    return state_->train(settings, on_step, [&](const Model& model) {
      DataRequest request = run::data_request(settings, model);
      request.validation = model.recipe.validation;
      return load_data(request);
    });
  });
}

Scores Net::train(Array inputs, Array answers, const Options& options, const OnStep& on_step) {
  const auto load = [&](const Model& model) {
    DataSet data{.class_names = class_names(), .train = api::samples_in(inputs, answers, model)};
    if (model.classifies() && model.follows_data)
      data.class_names = numbered_classes(std::ranges::max(data.train.labels) + 1);
    data.scale = apply_scale(scale_asked_by(model), model.graph.input(), data.train);
    if (model.recipe.validation > 0)
      data.validation = split_off(data.train, model.recipe.validation, model.recipe.seed + 1);
    return data;
  };
  return in_own_words([&] {
    return state_->train(api::with_options(state_->settings, options, api::kOfRecipe, "train, on arrays,"),
                         on_step, load);
  });
}

Scores Net::evaluate(const Path& data, const Options& options) {
  return in_own_words([&] {
    run::Settings settings = api::with_options(state_->settings, options, api::kOfFiles, "evaluate");
    settings.data.root = data;
    const Model model = run::with_settings(state_->model, settings);
    return scores_of(state_->predictor().evaluate(run::load_test_data(settings, model, class_names()).test));
  });
}

Scores Net::evaluate(Array inputs, Array answers) {
  return in_own_words([&] {
    Samples samples = api::samples_in(inputs, answers, with_fixed_sizes(state_->model));
    prepare_for_prediction(samples, run::data_request({}, state_->model));
    return scores_of(state_->predictor().evaluate(samples));
  });
}

std::vector<float> Net::predict(Array inputs) {
  return in_own_words(
      [&] { return state_->predictor().predict(api::samples_in(inputs, state_->model)).outputs; });
}

std::vector<float> Net::predict_pictures(const std::vector<Path>& files) {
  if (files.empty()) throw Error("no picture was given");
  std::vector<LabelledFile> pictures(files.size());
  std::ranges::transform(files, pictures.begin(), [](const Path& file) { return LabelledFile{file}; });
  return in_own_words([&] { return state_->predictor().predict(pictures, {}).outputs; });
}

void Net::save(const Path& file) const { save_trained_model(file, as_it_starts(state_->model)); }

std::vector<Timing> Net::timers() const { return state_->timers; }

std::vector<std::int64_t> Net::input_shape() const {
  const Graph& graph = state_->model.graph;
  const Shape& input = graph.input();
  const std::vector<Index> all{input.depth, input.height, input.width, input.channels};
  return {all.end() - graph.dimensions() - 1, all.end()};
}

std::int64_t Net::outputs() const { return state_->model.outputs(); }

std::vector<std::string> Net::class_names() const { return class_names_of(state_->model); }

}  // namespace pragmanet
