#include "nn/recipe.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

#include "core/random.hpp"

namespace pragmanet {
namespace {

template <class T>
std::string name_in(const std::map<std::string, T>& names, T value) {
  return std::ranges::find(names, value, [](const auto& entry) { return entry.second; })->first;
}

/// `scale` times N(0, 1) or U(-1, 1), round the mean.
struct Distribution {
  bool normal;
  double scale;
  double mean = 0;
};

Initialiser start_of(const ParameterSpec& spec, const Layer& layer, const Recipe& recipe) {
  if (recipe.layer_starts.contains(layer.name)) return recipe.layer_starts.at(layer.name);
  return spec.role == ParameterSpec::Role::conv_weight ? recipe.conv : recipe.dense;
}

/// Filter c becomes 1 in the middle of channel c, and 0 elsewhere.
void make_identity(const ParameterSpec& spec, float* filters) {
  const Shape& filter = spec.filter;
  const Index middle =
                  (filter.depth / 2 * filter.height + filter.height / 2) * filter.width + filter.width / 2,
              count = std::min(spec.count, filter.channels);
  std::fill_n(filters, count * filter.size(), 0.0F);
  for (Index c = 0; c < count; ++c) filters[c * filter.size() + middle * filter.channels + c] = 1;
}

std::optional<Distribution> distribution_of(const ParameterSpec& spec, const Layer& layer,
                                            const Recipe& recipe) {
  using Role = ParameterSpec::Role;
  if (const auto* free = std::get_if<FreeTensor>(&layer.operation))
    return Distribution{true, free->deviation, free->start};
  if (spec.role == Role::table) return Distribution{true, 1};
  if (spec.role == Role::recurrent) return Distribution{false, 1 / std::sqrt(spec.count / 4.0)};
  if (spec.role != Role::conv_weight && spec.role != Role::dense_weight) return std::nullopt;
  const auto [start, deviation] = start_of(spec, layer, recipe);
  const double fan_in = spec.filter.size(),
               fan_out = spec.count * (spec.role == Role::conv_weight ? spec.filter.pixels() : 1);
  switch (start) {
    case Start::identity: return Distribution{false, std::sqrt(1 / fan_in)};
    case Start::whitening:
    case Start::he_normal: return Distribution{true, std::sqrt(2 / fan_in)};
    case Start::he_uniform: return Distribution{false, std::sqrt(6 / fan_in)};
    case Start::pmam23_uniform: return Distribution{false, std::sqrt(2 / fan_in)};
    case Start::lecun_normal: return Distribution{true, std::sqrt(1 / fan_in)};
    case Start::lecun_uniform: return Distribution{false, std::sqrt(3 / fan_in)};
    case Start::glorot_normal: return Distribution{true, std::sqrt(2 / (fan_in + fan_out))};
    case Start::glorot_uniform: return Distribution{false, std::sqrt(6 / (fan_in + fan_out))};
    case Start::uniform: return Distribution{false, 1};
    case Start::normal: break;
  }
  return Distribution{true, deviation};
}

}  // namespace

const std::map<std::string, Schedule>& schedules_by_name() {
  static const std::map<std::string, Schedule> names{{"constant", Schedule::constant},
                                                     {"one-cycle", Schedule::one_cycle},
                                                     {"step", Schedule::step},
                                                     {"cosine", Schedule::cosine},
                                                     {"linear", Schedule::linear}};
  return names;
}

const std::map<std::string, Method>& methods_by_name() {
  static const std::map<std::string, Method> names{
      {"sgd", Method::sgd},     {"nesterov", Method::nesterov}, {"adam", Method::adam},
      {"adamw", Method::adamw}, {"adagrad", Method::adagrad},   {"rmsprop", Method::rmsprop}};
  return names;
}

std::string name_of(Schedule schedule) { return name_in(schedules_by_name(), schedule); }
std::string name_of(Method method) { return name_in(methods_by_name(), method); }

Plateau::State Plateau::after_epoch(const State& state, double objective) const {
  if (objective < state.best) return {state.share, objective};
  if (state.waited < patience) return {state.share, state.best, state.waited + 1};
  return {state.share * factor, objective};
}

std::vector<float> ClassWeights::for_labels(const std::vector<std::int32_t>& labels, Index classes) const {
  if (!given.empty()) return {given.begin(), given.end()};
  std::vector<Index> counts(classes);
  for (const std::int32_t label : labels) ++counts[label];
  std::vector<float> weights(classes);
  std::ranges::transform(counts, weights.begin(), [&](Index count) {
    return count > 0 ? static_cast<float>(1.0 * std::ssize(labels) / (classes * count)) : 1;
  });
  return weights;
}

bool MuonRule::takes(const Layer& layer, const Parameter& parameter) const {
  using Role = ParameterSpec::Role;
  return (parameter.spec.role == Role::conv_weight || parameter.spec.role == Role::dense_weight) &&
         matches(layers, layer.name);
}

double Recipe::rate_factor_of(const std::string& parameter) const {
  for (const auto& [pattern, factor] : rate_factors) {
    if (matches({pattern}, parameter)) return factor;
  }
  return 1;
}

std::optional<std::string> Recipe::fault_for(const Graph& graph) const {
  const bool classifies = graph.task() == Task::classification, segments = graph.task() == Task::segmentation;
  if ((augmentation || test_flip) && (graph.dimensions() != 2 || graph.vocabulary() > 0))
    return "only images can be augmented";
  if (augmentation && augmentation->jitter > 0 && graph.input().channels != 1 && graph.input().channels != 3)
    return "colour jitter needs images of 1 or 3 channels";
  if (segments && mixes()) return "pictures with masks cannot be mixed";
  if (segments && augmentation && augmentation->moves_pixels() &&
      graph.output().with_channels(1) != graph.input().with_channels(1))
    return "to be cropped or flipped, a mask must be as large as its picture";
  if ((class_weights || test_flip) && !classifies)
    return fmt::format("{} a model that ends in softmax",
                       test_flip ? "test_flip needs" : "class weights need");
  if (muon && !keeps_velocity(rule.method)) return "Muon goes with sgd, nesterov, adam or adamw";
  return std::nullopt;
}

double Recipe::peak_rate() const {
  if (rate_batch == 0) return rate;
  return rate_by_root ? rate * std::sqrt(1.0 * batch / rate_batch) : rate * batch / rate_batch;
}

double Recipe::rate_at(Index step, Index batches) const {
  const double peak = peak_rate();
  const Index steps = epochs * batches, epoch = step / batches;
  if (schedule == Schedule::constant) return peak;
  if (schedule == Schedule::step) {
    const double first = rate_batch > 0 ? rate : peak / (warm_up + 1);
    if (epoch < warm_up) return first + (peak - first) * epoch / warm_up;
    const auto next = milestones.upper_bound(epoch);
    return next == milestones.begin() ? peak : peak * std::prev(next)->second;
  }
  const Index rising = schedule == Schedule::one_cycle ? ceil_div(steps, 10) : warm_up * batches;
  if (step < rising) return peak * (step + 1) / rising;
  if (schedule == Schedule::linear) return peak * (steps - step) / (steps - rising);
  if (schedule == Schedule::one_cycle) return peak * (steps - step) / (steps - rising + 1);
  return peak * (1 + std::cos(std::numbers::pi * (step - rising) / (steps - rising))) / 2;
}

std::vector<bool> Recipe::frozen_in(Index epoch, const Graph& graph) const {
  std::vector<bool> layers;
  for (const Layer& layer : graph.layers()) {
    const bool rests =
        path_wise && matches(paths, layer.name) && !matches({paths[epoch % paths.size()]}, layer.name);
    const bool moves = std::ranges::any_of(layer.parameters, [&](const Parameter& parameter) {
      return parameter.spec.is_statistic() ||
             (parameter.spec.is_trained() && rate_factor_of(parameter.name) > 0);
    });
    layers.push_back(rests || matches(frozen, layer.name) || (!layer.parameters.empty() && !moves));
  }
  return layers;
}

std::vector<float> initial_weights(const Graph& graph, const Recipe& recipe) {
  using Role = ParameterSpec::Role;
  std::vector<float> weights(graph.flat_size());
  Index stream = 0;
  for (const Layer& layer : graph.layers()) {
    for (const auto& [name, spec, offset] : layer.parameters) {
      float* const values = &weights[offset];
      const Index count = spec.size();
      if (spec.role == Role::scale || spec.role == Role::running_variance) std::fill_n(values, count, 1.0F);
      // Forget gates start mostly open, so that early steps get a gradient.
      if (std::holds_alternative<Lstm>(layer.operation) && spec.name == "bias")
        std::fill_n(values + count / 4, count / 4, 1.0F);
      const std::optional<Distribution> drawn = distribution_of(spec, layer, recipe);
      if (!drawn) continue;
      const Random random(recipe.seed, Random::Purpose::weights, stream++);
      const Distribution distribution = *drawn;
#pragma omp parallel for
      for (Index i = 0; i < count; ++i)
        values[i] = static_cast<float>(distribution.mean +
                                       distribution.scale *
                                           (distribution.normal ? random.normal(i) : random.uniform(i)));
      if (spec.role == Role::conv_weight && start_of(spec, layer, recipe).start == Start::identity)
        make_identity(spec, values);
    }
  }
  return weights;
}

double decay_penalty(const Graph& graph, const Recipe& recipe, const std::vector<float>& weights) {
  double squares = 0;
  for (const auto& [name, spec, offset] : graph.parameters()) {
    if (!spec.is_trained() || !matches(recipe.decayed, name)) continue;
    for (const double weight : std::span(weights).subspan(offset, spec.size())) squares += weight * weight;
  }
  return recipe.decay * squares / 2;
}

}  // namespace pragmanet
