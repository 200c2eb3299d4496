// A training loop of the caller's: single steps, weights and gradients, and the bare passes.
#include <algorithm>
#include <cmath>

#include "api/arrays.hpp"
#include "api/options.hpp"
#include "api/state.hpp"
#include "data/scale.hpp"
#include "run/open_network.hpp"

namespace pragmanet {
namespace {

Parameter parameter_named(const std::string& name, const Graph& graph) {
  std::vector<std::string> names;
  for (const Parameter& parameter : graph.parameters()) {
    if (parameter.name == name) return parameter;
    names.push_back(parameter.name);
  }
  throw Error("the model has no tensor '{}'; it has: {}", printable(name), listed(names));
}

std::vector<float> in_their_layout(const Parameter& parameter, const float* ours) {
  std::vector<float> values(parameter.spec.size());
  to_pytorch(parameter.spec, ours, values.data());
  return values;
}

std::vector<float> in_our_layout(const Parameter& parameter, Array given) {
  const Index size = parameter.spec.size();
  if (given.type != Array::Type::float32 || !given.data || std::cmp_not_equal(given.size, size))
    throw Error("'{}' takes {}", parameter.name, counted(size, "float"));
  std::vector<float> values(size);
  from_pytorch(parameter.spec, static_cast<const float*>(given.data), values.data());
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    throw Error("'{}' would get a number that is not finite", parameter.name);
  return values;
}

Replicas& with_gradients(const std::unique_ptr<run::Stepper>& stepper) {
  if (!stepper || !stepper->has_gradients())
    throw Error("there are no gradients before step or compute_gradients");
  return stepper->replicas();
}

bool are_same(const Options& a, const Options& b) {
  return std::ranges::equal(
      a, b, [](const Option& x, const Option& y) { return x.name == y.name && x.value == y.value; });
}

}  // namespace

double Net::compute_gradients(Array inputs, Array answers, const Options& options) {
  State& state = *state_;
  return api::in_own_words([&] {
    const run::Settings own = api::with_options(state.settings, options, api::kOfSteps, "a step");
    Samples samples = api::samples_in(inputs, answers, api::with_fixed_sizes(state.outline()));
    const Scale scale = apply_scale(scale_asked_by(state.outline()), state.outline().graph.input(), samples);
    run::require_known_input(state.outline(), samples);
    Options lasting = options;
    std::erase_if(lasting, [](const Option& option) { return option.name == "lr"; });
    if (!state.stepper || samples.count > state.stepper->largest_batch() ||
        !are_same(lasting, state.stepper_options)) {
      run::Settings without_rate = own;
      without_rate.recipe.rate.reset();
      state.stepper = std::make_unique<run::Stepper>(run::with_settings(state.model(), without_rate),
                                                     state.execution, samples, state.stepper.get());
      if (!state.outline().weights) state.note_update();
      state.stepper_options = lasting;
      Model& kept = state.changed_model() = api::with_fixed_sizes(state.model());
      if (kept.preprocessing.scale.kind == Scale::Kind::open && kept.graph.vocabulary() == 0)
        kept.preprocessing.scale = scale;
    }
    state.rate = own.recipe.rate.value_or(state.stepper->model().recipe.peak_rate());
    return state.stepper->compute(samples);
  });
}

void Net::apply_gradients(const Options& options) {
  api::in_own_words([&] {
    const std::optional<double> rate = api::with_options({}, options, "lr", "apply_gradients").recipe.rate;
    with_gradients(state_->stepper).update(rate.value_or(state_->rate));
    state_->note_update();
  });
}

double Net::step(Array inputs, Array answers, const Options& options) {
  const double loss = compute_gradients(inputs, answers, options);
  apply_gradients();
  return loss;
}

double Net::rate_at(std::int64_t number, std::int64_t steps_each_epoch, const Options& options) const {
  return api::in_own_words([&] {
    const Recipe recipe = run::with_settings(state_->outline(), api::with_options(state_->settings, options,
                                                                                  api::kOfRecipe, "rate_at"))
                              .recipe;
    if (steps_each_epoch < 1 || number < 0 || number / steps_each_epoch >= recipe.epochs)
      throw Error("{} of {} have no step {}", counted(recipe.epochs, "epoch"),
                  counted(steps_each_epoch, "step"), number);
    return recipe.rate_at(number, steps_each_epoch);
  });
}

std::vector<Tensor> Net::tensors() const {
  const Graph& graph = state_->outline().graph;
  std::vector<Tensor> all;
  for (const Layer& layer : graph.layers()) {
    for (const auto& [name, spec, offset] : layer.parameters) {
      using enum Tensor::Kind;
      all.push_back({name, layer.name, pytorch_extents(spec, graph.dimensions()),
                     spec.is_trained()     ? trained
                     : spec.is_statistic() ? statistic
                                           : constant});
    }
  }
  return all;
}

std::vector<float> Net::weights(const std::string& tensor) const {
  const Parameter parameter = parameter_named(tensor, state_->outline().graph);
  return in_their_layout(parameter, &state_->weights()[parameter.offset]);
}

void Net::set_weights(const std::string& tensor, Array values) {
  const Parameter parameter = parameter_named(tensor, state_->outline().graph);
  const std::vector<float> ours = in_our_layout(parameter, values);
  std::ranges::copy(ours, &state_->own_weights()[parameter.offset]);
  state_->changed_model().follows_data = false;
  if (state_->stepper) state_->stepper->replicas().change_weights(parameter.offset, ours);
}

std::vector<float> Net::gradients(const std::string& tensor) const {
  const Parameter parameter = parameter_named(tensor, state_->outline().graph);
  const Replica& front = with_gradients(state_->stepper).front();
  return in_their_layout(
      parameter, download(front.home(), front.gradients() + parameter.offset, parameter.spec.size()).data());
}

void Net::set_gradients(const std::string& tensor, Array values) {
  const Parameter parameter = parameter_named(tensor, state_->outline().graph);
  with_gradients(state_->stepper).change_gradients(parameter.offset, in_our_layout(parameter, values));
}

struct Passes::State : run::OpenNetwork {
  using OpenNetwork::OpenNetwork;
};

Passes::Passes(const Net& net, std::int64_t samples, Mode mode, const Options& options) {
  Net::State& own = *net.state_;
  if (samples < 1 || samples > limits::kExtent)
    throw Error("a batch must have 1 to {} samples", limits::kExtent);
  state_ = api::in_own_words([&] {
    return std::make_unique<State>(
        run::with_settings(own.model(), api::with_options({}, options, "freeze", "Passes")), own.execution,
        samples, mode != Mode::inference, mode == Mode::training_with_input_gradients);
  });
}

Passes::Passes(Passes&&) noexcept = default;
Passes& Passes::operator=(Passes&&) noexcept = default;
Passes::~Passes() = default;

void Passes::forward(const std::vector<const float*>& tensors, const float* inputs, std::int64_t samples,
                     std::uint64_t seed, float* scores) {
  state_->forward(tensors, inputs, samples, seed, scores);
}

void Passes::backward(const float* score_gradients, const std::vector<float*>& gradients,
                      float* input_gradients) {
  state_->backward(score_gradients, gradients, input_gradients);
}

}  // namespace pragmanet
