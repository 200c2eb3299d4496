#include "nn/spec/model_reader.hpp"

#include <algorithm>

namespace pragmanet {
namespace {

std::vector<std::string> patterns(const Section& train, const std::string& key, const Graph& graph) {
  std::vector<std::string> found = train.texts(key);
  if (const auto idle = idle_pattern(found, graph, key == "decayed" ? Named::parameters : Named::layers))
    throw train.error_at(key, fmt::format("nothing in the model is named like '{}'", *idle));
  return found;
}

Initialiser initialiser(const Section& init, const std::string& key, Initialiser otherwise) {
  if (!init.has(key)) return otherwise;
  if (parse_number<double>(init.text(key))) return {Start::normal, init.number(key, kPositive)};
  return {init.choice<Start>(key, {{"he-normal", Start::he_normal},
                                   {"he-uniform", Start::he_uniform},
                                   {"pmam23-uniform", Start::pmam23_uniform},
                                   {"lecun-normal", Start::lecun_normal},
                                   {"lecun-uniform", Start::lecun_uniform},
                                   {"glorot-normal", Start::glorot_normal},
                                   {"glorot-uniform", Start::glorot_uniform},
                                   {"uniform", Start::uniform},
                                   {"identity", Start::identity},
                                   {"whitening", Start::whitening}})};
}

/// Its filters are to be the principal components of the input's patches, perhaps with their negatives.
bool can_whiten(const Layer& layer) {
  constexpr Index kLargestPatch = 256;
  const auto* conv = std::get_if<Conv>(&layer.operation);
  if (!conv || conv->groups > 1 || layer.inputs.front() != Graph::kInput) return false;
  const ParameterSpec& spec = layer.parameters.front().spec;
  const Index patch = spec.filter.size();
  return patch <= kLargestPatch && (spec.count == patch || spec.count == 2 * patch) &&
         conv->window.padded(conv->input) == conv->input;
}

void read_starts(const Section& init, const Graph& graph, Recipe& recipe) {
  init.allow({"conv", "dense", "layers"});
  recipe.conv = initialiser(init, "conv", recipe.conv);
  recipe.dense = initialiser(init, "dense", recipe.dense);
  if (recipe.dense.start == Start::identity || recipe.dense.start == Start::whitening)
    throw init.error_at("dense", "only a convolution can start so");
  if (recipe.conv.start == Start::whitening)
    throw init.error_at("conv", "name the layer that whitens, under 'layers'");
  if (!init.has("layers")) return;
  std::vector<std::string> names;
  for (const Layer& layer : graph.layers()) {
    if (std::holds_alternative<Conv>(layer.operation) ||
        std::holds_alternative<TransposedConv>(layer.operation) ||
        std::holds_alternative<Dense>(layer.operation))
      names.push_back(layer.name);
  }
  const Section layers = init.section("layers");
  if (names.empty()) throw init.error_at("layers", "the model has no conv or dense layer");
  layers.allow(names);
  for (const std::string& name : layers.keys()) recipe.layer_starts[name] = initialiser(layers, name, {});
  for (const Layer& layer : graph.layers()) {
    if (!layers.has(layer.name)) continue;
    const Start start = recipe.layer_starts.at(layer.name).start;
    if (start == Start::identity && layer.parameters.front().spec.role != ParameterSpec::Role::conv_weight)
      throw layers.error_at(layer.name, "only a convolution can start so");
    if (start == Start::whitening && !can_whiten(layer))
      throw layers.error_at(
          layer.name,
          "to whiten, a convolution must read the input without padding or groups, and have "
          "one or two filters for each number of a patch, of which there may be 256");
  }
}

Plateau read_plateau(const Section& plateau) {
  plateau.allow({"patience", "factor"});
  return {plateau.number("patience", kEpoch), plateau.number("factor", kPositive)};
}

void read_rates(const Section& train, Recipe& recipe) {
  recipe.rate = train.number("lr", kNonNegative, recipe.rate);
  if (train.has("lr_batch")) recipe.rate_batch = train.number("lr_batch", kCount);
  recipe.rate_by_root = train.choice<bool>("lr_scaling", {{"linear", false}, {"sqrt", true}}, false);
  recipe.schedule = train.choice("schedule", schedules_by_name(), recipe.schedule);
  recipe.warm_up = train.number("warm_up", kEpoch, 0);
  if (recipe.warm_up > 0 &&
      (recipe.schedule == Schedule::constant || recipe.schedule == Schedule::one_cycle)) {
    throw train.error_at("warm_up", "only the step, cosine and linear schedules take a warm-up");
  }
  if (train.has("milestones") != (recipe.schedule == Schedule::step)) {
    throw train.error_at("schedule",
                         "'schedule: step' and 'milestones', such as {30: 0.1, 60: 0.01}, go together");
  }
  if (!train.has("milestones")) return;
  const Section milestones = train.section("milestones");
  for (const std::string& key : milestones.keys()) {
    const std::optional<Index> epoch = kEpoch.parse(key);
    if (!epoch)
      throw milestones.error_at(key, fmt::format("a milestone is an epoch, counted from 0, not '{}'", key));
    recipe.milestones[*epoch] = milestones.number(key, kPositive);
  }
}

Augmentation read_augmentation(const Section& augment) {
  augment.allow({"pad", "flip", "zoom", "jitter", "mixup"});
  const int flips = augment.choice<int>("flip", {{"false", 0}, {"true", 1}, {"alternate", 2}}, 0);
  return {.pad = augment.number("pad", kPadding, 0),
          .flip = flips > 0,
          .zoom = augment.number("zoom", kZoom, 1),
          .alternates = flips == 2,
          .jitter = augment.number("jitter", kJitter, 0),
          .mixup = augment.number("mixup", kMixup, 0)};
}

void read_rate_factors(const Section& factors, const Graph& graph, Recipe& recipe) {
  for (const std::string& pattern : factors.keys()) {
    if (idle_pattern({pattern}, graph, Named::parameters))
      throw factors.error_at(pattern, fmt::format("nothing in the model is named like '{}'", pattern));
    recipe.rate_factors.emplace_back(pattern, factors.number(pattern, kNonNegative));
  }
}

MuonRule read_muon(const Section& muon, const Graph& graph, double recipes_rate) {
  constexpr Bounds<Index> kSteps{1, 20, "a whole number from 1 to 20"};
  muon.allow({"layers", "lr", "momentum", "decay", "steps", "normalise"});
  if (recipes_rate == 0) throw muon.error("Muon's rate follows the recipe's, which must be above 0");
  const MuonRule usual;
  return {.layers = patterns(muon, "layers", graph),
          .rate_factor = muon.number("lr", kNonNegative) / recipes_rate,
          .momentum = muon.number("momentum", kMomentum, usual.momentum),
          .decay = muon.number("decay", kNonNegative, usual.decay),
          .steps = muon.number("steps", kSteps, usual.steps),
          .normalises = muon.flag("normalise", usual.normalises)};
}

Target read_target(const Section& target, const Graph& graph) {
  std::vector<std::string> metrics = metric_names(graph);
  metrics.emplace_back("loss");
  target.allow(metrics);
  if (target.keys().size() != 1)
    throw target.error("a target is one metric and its value, such as {accuracy: 0.99}");
  return {target.keys().front(), target.number(target.keys().front(), kNonNegative)};
}

}  // namespace

std::optional<std::string> idle_pattern(const std::vector<std::string>& patterns, const Graph& graph,
                                        Named named) {
  std::vector<std::string> names;
  for (const Layer& layer : graph.layers()) {
    for (const Parameter& parameter : layer.parameters)
      names.push_back(named == Named::layers ? layer.name : parameter.name);
  }
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(names, [&](const std::string& name) { return matches({pattern}, name); }))
      return pattern;
  }
  return std::nullopt;
}

Recipe read_recipe(const Section& train, const Graph& graph) {
  train.allow(
      {"epochs",     "batch",   "optimizer",  "lr",       "momentum",   "beta2",         "epsilon",
       "clip",       "decay",   "decayed",    "schedule", "lr_batch",   "warm_up",       "milestones",
       "freeze",     "paths",   "init",       "augment",  "validation", "target",        "batch_per_device",
       "lr_scaling", "plateau", "lr_factors", "muon",     "average",    "class_weights", "test_flip"});
  Recipe recipe;
  recipe.epochs = train.number("epochs", kEpochCount, recipe.epochs);
  if (train.has("batch") && train.has("batch_per_device"))
    throw train.error_at("batch", "give batch or batch_per_device, not both");
  recipe.batch_per_device = train.number("batch_per_device", kExtent, 0);
  recipe.batch =
      recipe.batch_per_device > 0 ? recipe.batch_per_device : train.number("batch", kCount, recipe.batch);
  UpdateRule& rule = recipe.rule;
  rule.method = train.choice("optimizer", methods_by_name(), rule.method);
  rule.momentum = train.number("momentum", kMomentum, rule.momentum);
  if (train.has("beta2")) rule.beta2 = train.number("beta2", kBelowOne);
  rule.epsilon = train.number("epsilon", kPositive, rule.epsilon);
  if (train.has("clip")) rule.clip = train.number("clip", kPositive);
  recipe.decay = train.number("decay", kNonNegative, recipe.decay);
  if (train.has("decayed")) recipe.decayed = patterns(train, "decayed", graph);
  if (train.has("freeze")) recipe.frozen = patterns(train, "freeze", graph);
  if (train.has("paths")) recipe.paths = patterns(train, "paths", graph);
  read_rates(train, recipe);
  if (train.has("plateau")) recipe.plateau = read_plateau(train.section("plateau"));
  if (train.has("init")) read_starts(train.section("init"), graph, recipe);
  if (train.has("augment")) recipe.augmentation = read_augmentation(train.section("augment"));
  if (train.has("lr_factors")) read_rate_factors(train.section("lr_factors"), graph, recipe);
  if (train.has("muon")) recipe.muon = read_muon(train.section("muon"), graph, recipe.rate);
  if (train.has("class_weights")) {
    const bool balanced = train.texts("class_weights") == std::vector<std::string>{"balanced"};
    recipe.class_weights = {balanced ? std::vector<double>{} : train.numbers("class_weights", kPositive)};
  }
  recipe.average = train.number("average", kBelowOne, 0);
  recipe.test_flip = train.flag("test_flip", false);
  recipe.validation = train.number("validation", kBelowOne, 0);
  if (train.has("target")) recipe.target = read_target(train.section("target"), graph);
  if (const auto fault = recipe.fault_for(graph)) throw train.error(*fault);
  return recipe;
}

}  // namespace pragmanet
