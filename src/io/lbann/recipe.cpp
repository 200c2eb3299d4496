#include "io/lbann/objective.hpp"

namespace pragmanet::lbann {
namespace {

/// LBANN's "he" has half the usual variance, which is LeCun's.
std::string initialiser(const Field& field) {
  static const std::map<std::string, std::string> ours{{"glorot_normal", "glorot-normal"},
                                                       {"glorot_uniform", "glorot-uniform"},
                                                       {"he_normal", "lecun-normal"},
                                                       {"he_uniform", "lecun-uniform"},
                                                       {"normal", "1"},
                                                       {"uniform", "uniform"}};
  if (ours.contains(field.text)) return ours.at(field.text);
  std::vector<std::string> names;
  names.reserve(ours.size());
  for (const auto& entry : ours) names.push_back(entry.first);
  throw field.unsupported(names);
}

}  // namespace

void add_optimizer(const Field& optimizer, Spec& train) {
  const Field method = optimizer.choice("method");
  const auto copy = [&](const char* theirs, const char* ours, const Bounds<double>& bounds) {
    train[ours] = method[theirs].number(bounds);
  };
  train["optimizer"] = method["nesterov"].is_set() ? "nesterov" : method.name;
  copy("learn_rate", "lr", kPositive);
  if (method.name == "sgd") {
    if (const Field decay = method["decay_rate"]; decay.is_set())
      throw decay.error("SGD's 'decay_rate' is not supported, except as 0");
    copy("momentum", "momentum", kMomentum);
    return;
  }
  copy("eps", "epsilon", kPositive);
  if (method.name == "rmsprop") copy("decay_rate", "beta2", kBelowOne);
  if (method.name == "adam") {
    copy("beta1", "momentum", kBelowOne);
    copy("beta2", "beta2", kBelowOne);
  }
}

void add_callbacks(const Field& model, Spec& train, Remarks& remarks) {
  for (const Field& entry : model.all("callback")) {
    const Field callback = entry.choice("callback");
    if (callback.name == "summary")
      remarks.insert("the summary callback writes nothing; the run's metrics.jsonl has every step");
    if (callback["interval"].number(kCountFromZero) > 1)
      remarks.insert("the print callback's interval has no effect: every epoch is printed");
    if (callback.name != "adaptive_learning_rate") continue;
    if (train.find("plateau")) throw callback.error("a second '{}' is not supported", callback.name);
    train["plateau"]["patience"] = callback["patience"].number(kEpoch);
    train["plateau"]["factor"] = callback["amt"].number(kPositive);
  }
}

void add_initialisers(const Objective& objective, bool indexed, Spec& train, Remarks& remarks) {
  for (const char* kind : {"conv", "dense"}) train["init"][kind] = indexed ? "glorot-uniform" : "he-normal";
  for (const Node* node : objective.chain) {
    const Field field = node->type["weight_initialization"];
    if (!field.is_set()) continue;
    if (indexed) {
      train["init"]["layers"][node->name] = initialiser(field);
    } else {
      remarks.insert(
          "weight_initialization has no effect, as in LBANN since 0.95: weights start normal, with variance "
          "2 / fan-in");
    }
  }
}

}  // namespace pragmanet::lbann
