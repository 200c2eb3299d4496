#include <algorithm>

#include "api/arrays.hpp"
#include "api/learning.hpp"
#include "api/options.hpp"
#include "cli/choices.hpp"
#include "cli/executions.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "data/classes.hpp"
#include "data/image_files.hpp"
#include "pragmanet/pragmanet.hpp"

namespace pragmanet {
namespace {

Scores scores_of(const Evaluation& evaluation) {
  Scores scores(evaluation.metrics.begin(), evaluation.metrics.end());
  scores["loss"] = evaluation.loss;
  return scores;
}

/// The model as it is, which no data will widen or narrow.
Model settled(Model model) {
  model.follows_data = model.follows_features = false;
  return model;
}

Model carrying(Model model, std::vector<std::string> class_names, std::vector<float> weights) {
  model.class_names = std::move(class_names);
  model.weights = std::make_shared<const std::vector<float>>(std::move(weights));
  return settled(std::move(model));
}

}  // namespace

struct Net::State {
  State(Model model, const cli::Options& options)
      : model(std::move(model)), execution(cli::choose_execution(options)) {}

  Model with_options(cli::Options options) const {
    options.devices = std::ssize(execution.devices);
    return cli::with_options(model, options);
  }

  Scores train(const Model& chosen, const DataSet& data, const OnStep& on_step) {
    cli::require_classes_to_tell_apart(chosen, data);
    if (!model.class_names.empty() && model.class_names != data.class_names)
      notice(fmt::format("the weights were trained on other classes: {}", listed(model.class_names)));
    Model fitted = cli::fit_to_data(chosen, data);
    drop_scorer();
    api::Outcome outcome = api::learn(fitted, data, execution, on_step);
    drop_scorer();  // The callback may have made one.

    // The seed stays, since it says which samples were held out.
    const std::uint64_t seed = fitted.recipe.seed;
    fitted.recipe = model.recipe;
    fitted.recipe.seed = seed;
    model = carrying(std::move(fitted), data.class_names, std::move(outcome.weights));
    timers = std::move(outcome.timers);
    return scores_of(outcome.test);
  }

  Evaluation score(const Samples& samples, bool keep_outputs) {
    if (samples.count > scorer_samples) {
      drop_scorer();
      scorer.emplace(model, execution,
                     Workload{.inference = samples.count, .data_bytes = samples.resident_bytes()});
      scorer->set_weights(model.starting_weights());
      scorer_samples = samples.count;
    }
    return pragmanet::evaluate(scorer.value(), samples, keep_outputs);
  }

  std::vector<float> predict(Samples samples) {
    give_blank_truth(samples, model);
    return score(samples, true).outputs;
  }

  void drop_scorer() {
    scorer.reset();
    scorer_samples = 0;
  }

  Model model;  ///< It carries its weights and classes, once it has any.
  Execution execution;
  std::vector<Timing> timers;

  // Kept between calls, or each prediction would plan its kernels and copy the weights again.
  std::optional<Replicas> scorer;
  Index scorer_samples = 0;
};

Net::Net(std::unique_ptr<State> state) : state_(std::move(state)) {}
Net::Net(Net&&) noexcept = default;
Net& Net::operator=(Net&&) noexcept = default;
Net::~Net() = default;

Net Net::from_model(const std::string& model, const Options& options) {
  const cli::Options chosen = api::options_for_model(options);
  return Net(std::make_unique<State>(load_model(model, chosen.settings), chosen));
}

Net Net::from_yaml(const std::string& text, const Options& options) {
  const cli::Options chosen = api::options_for_model(options);
  return Net(std::make_unique<State>(parse_model(text, "model", chosen.settings), chosen));
}

Net Net::from_weights(const Path& file, const Options& options) {
  cli::Options chosen = api::options_for_weights(options);
  chosen.weights = file;
  auto [model, class_names, weights] = cli::load_trained_model(chosen);
  return Net(std::make_unique<State>(carrying(std::move(model), std::move(class_names), std::move(weights)),
                                     chosen));
}

Scores Net::train(const Path& data, const Options& options, const OnStep& on_step) {
  cli::Options chosen = api::options_for_training_on_files(options);
  chosen.data = data;
  const Model model = state_->with_options(chosen);
  DataRequest request = cli::data_request(chosen, model);
  request.validation = model.recipe.validation;
  return state_->train(model, load_data(request), on_step);
}

Scores Net::train(Array inputs, Array answers, const Options& options, const OnStep& on_step) {
  const Model model = state_->with_options(api::options_for_training_on_arrays(options));
  DataSet data{.class_names = class_names(), .train = api::samples_in(inputs, answers, model)};
  if (model.classifies() && model.follows_data)
    data.class_names = numbered_classes(std::ranges::max(data.train.labels) + 1);
  if (model.recipe.validation > 0)
    data.validation = split_off(data.train, model.recipe.validation, model.recipe.seed + 1);
  return state_->train(model, data, on_step);
}

Scores Net::evaluate(const Path& data, const Options& options) {
  cli::Options chosen = api::options_for_evaluating(options);
  chosen.data = data;
  DataRequest request = cli::data_request(chosen, settled(state_->with_options(chosen)));
  request.train = 0;
  request.class_names = class_names();
  return scores_of(state_->score(load_data(request).test, false));
}

Scores Net::evaluate(Array inputs, Array answers) {
  return scores_of(state_->score(api::samples_in(inputs, answers, settled(state_->model)), false));
}

std::vector<float> Net::predict(Array inputs) {
  return state_->predict(api::samples_in(inputs, state_->model));
}

std::vector<float> Net::predict_pictures(const std::vector<Path>& files) {
  if (files.empty()) throw Error("no picture was given");
  require_no_tokens(state_->model.graph.vocabulary(), files.front().string());
  std::vector<LabelledFile> pictures(files.size());
  std::ranges::transform(files, pictures.begin(), [](const Path& file) { return LabelledFile{file}; });
  ImageLoader loader(state_->model.picture, false);
  Samples images = loader.load(pictures);
  loader.report();
  return state_->predict(std::move(images));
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
