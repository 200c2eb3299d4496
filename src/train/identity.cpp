#include "train/identity.hpp"

#include <nlohmann/json.hpp>

#include "cluster/cluster.hpp"
#include "core/checksum.hpp"
#include "core/error.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "data/survey.hpp"

namespace pragmanet {
namespace {

using Json = nlohmann::json;

template <class T>
std::string fingerprint(const std::vector<T>& values) {
  return fmt::format("{:08x}", checksum(values));
}

std::string text_of(const Augmentation& augment) {
  return fmt::format("pad {}, flip {}, zoom {}{}{}", augment.pad,
                     augment.alternates ? "alternate" : fmt::to_string(augment.flip), augment.zoom,
                     augment.jitter > 0 ? fmt::format(", jitter {}", augment.jitter) : "",
                     augment.mixup > 0 ? fmt::format(", mixup {}", augment.mixup) : "");
}

}  // namespace

RunIdentity identity_of(const Model& model, const DataSet& data, Index batches) {
  const Recipe& recipe = model.recipe;
  const UpdateRule& rule = recipe.rule;
  const std::optional<MuonRule>& muon = recipe.muon;
  const bool ends_on_time = recipe.schedule != Schedule::constant && recipe.schedule != Schedule::step;
  const Json identity{
      {"number of training samples", data.train.count},
      {"shape of a sample", to_string(data.train.shape)},
      {"training labels' checksum", fingerprint(data.train.labels)},
      {"unit of shuffling", recipe.shuffle ? "a sample" : "none"},
      {"seed", recipe.seed},
      {"size of a batch", recipe.batch},
      {"number of steps in an epoch", batches},
      {"schedule",
       name_of(recipe.schedule) + (ends_on_time ? " over " + counted(recipe.epochs, "epoch") : "")},
      {"rate", recipe.peak_rate()},
      {"target", recipe.target ? fmt::format("{} {}", recipe.target->metric, recipe.target->value) : "none"},
      {"warm-up", recipe.warm_up},
      {"list of milestones", recipe.milestones},
      {"plateau", recipe.plateau ? fmt::format("patience {}, factor {}", recipe.plateau->patience,
                                               recipe.plateau->factor)
                                 : "none"},
      {"optimizer", name_of(rule.method)},
      {"momentum", rule.momentum},
      {"second beta", rule.beta2 ? Json(*rule.beta2) : Json("the default")},
      {"epsilon", rule.epsilon},
      {"clip", fmt::format("{}", rule.clip)},
      {"decay", recipe.decay},
      {"list of what decays", recipe.decayed},
      {"list of frozen layers", recipe.frozen},
      {"list of paths that take turns", recipe.path_wise ? Json(recipe.paths) : Json("none")},
      {"class weighting", !recipe.class_weights                 ? Json("none")
                          : recipe.class_weights->given.empty() ? Json("balanced")
                                                                : Json(recipe.class_weights->given)},
      {"memory of the average", recipe.average > 0 ? Json(recipe.average) : Json("none")},
      {"Muon rule", muon ? Json{muon->layers, muon->rate_factor, muon->momentum, muon->decay, muon->steps,
                                muon->normalises}
                         : Json("none")},
      {"list of rate factors", recipe.rate_factors.empty() ? Json("none") : Json(recipe.rate_factors)},
      {"augmentation", recipe.augmentation ? text_of(*recipe.augmentation) : "none"}};
  RunIdentity texts;
  for (const auto& [name, value] : identity.items()) texts[name] = plain_text(value);
  return texts;
}

RunIdentity contents_of(const Samples& samples) {
  if (samples.is_streamed() && samples.checksums.empty()) return {};  // Noise, which the seed decides.
  const auto [values, targets] = checksums_of(samples);
  return {{"training set's checksum", fmt::format("{:08x}{:08x}", values, targets)}};
}

std::optional<std::string> difference(const RunIdentity& found, const RunIdentity& expected) {
  std::optional<std::string> all;
  for (const auto& [name, value] : found) {
    const auto other = expected.find(name);
    if (other == expected.end() || other->second == value) continue;
    all = (all ? *all + "; " : "") + fmt::format("the {} is {}, not {}", name, value, other->second);
  }
  return all;
}

std::optional<std::string> difference(const Model& found, const Model& expected) {
  const std::vector<Layer>&ours = found.graph.layers(), &theirs = expected.graph.layers();
  const auto [own, other] = std::ranges::mismatch(ours, theirs, [](const Layer& a, const Layer& b) {
    return a.name == b.name && a.operation == b.operation && a.inputs == b.inputs;
  });
  if (own == ours.end() && other == theirs.end()) {
    if (found.preprocessing == expected.preprocessing) return std::nullopt;
    return "the input's scale, mean, deviation, logarithm, --transpose or --label-offset differs";
  }
  if (found.name != expected.name) return fmt::format("the model is {}, not {}", found.name, expected.name);
  // Each ends on its only loss, so neither is the start of the other.
  if (own->name != other->name)
    return fmt::format("the model has the layer '{}', not '{}'", own->name, other->name);
  const Shape shape = outputs_of(own->operation).front().shape,
              other_shape = outputs_of(other->operation).front().shape;
  if (shape == other_shape) return fmt::format("the layer '{}' has other settings or inputs", own->name);
  return fmt::format("the layer '{}' gives {}, not {}", own->name, to_string(shape), to_string(other_shape));
}

void require_same_on_all_ranks(const RunIdentity& own) {
  std::string packed;
  Json::to_cbor(own, packed);
  cluster::broadcast(packed);
  const std::vector<std::string> found =
      cluster::gather_on_all(difference(own, Json::from_cbor(packed)).value_or(""));
  for (std::size_t rank = 0; rank < found.size(); ++rank) {
    if (!found[rank].empty()) throw Error("rank {} is not like rank 0: {}", rank, found[rank]);
  }
}

}  // namespace pragmanet
