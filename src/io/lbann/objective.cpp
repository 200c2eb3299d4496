#include "io/lbann/objective.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace pragmanet::lbann {
namespace {

/// What a layer reads, once splits have been looked through.
struct Source {
  const Node* node;
  bool is_answer = false;  ///< The input layer's labels or responses, rather than its samples.

  bool operator==(const Source&) const = default;
};

class ObjectiveReader {
 public:
  explicit ObjectiveReader(const Wiring& wiring)
      : wiring_(wiring), mode_(wiring.input().type["target_mode"]) {
    const std::vector<std::string> modes{"classification", "regression", "reconstruction", "na", "NA", "N/A"};
    if (mode_.is_set() && std::ranges::count(modes, mode_.text) == 0) throw mode_.unsupported(modes);
  }

  Objective read(const Field& model) {
    const Field function = model["objective_function"];
    const Field term = function.is_set() ? function : function.choice("loss", {"l2_weight_regularization"});
    if (const Field scale = term["scale_factor"]; scale.is_set() && scale.text != "1")
      throw scale.error("a 'scale_factor' of {} on the loss is not supported; scale the rate instead",
                        scale.text);
    for (const Field& penalty : function.all("l2_weight_regularization"))
      objective_.decay += penalty["scale_factor"].number(kPositive);
    term.name == "layer_term" ? read_loss_layer(term["layer"]) : read_target_layer(term);
    read_chain();
    for (const Field& metric : model.all("metric"))
      objective_.metrics.push_back(read_metric(metric.choice("metric")));
    for (const Node& node : wiring_.nodes()) {
      if (!used_.contains(&node) && !node.is_input() && !node.only_passes_on() && !node.is("dummy"))
        throw node.layer.error("neither the objective nor a metric uses the layer '{}'; remove it",
                               node.name);
    }
    return objective_;
  }

 private:
  /// What the node reads from its `count` parents. It is then in use.
  std::vector<Source> sources(const Node& node, Index count) {
    if (std::ssize(node.parents) != count) {
      throw node.layer["parents"].error("'{}' has {}, but a {} layer takes {}", node.name,
                                        counted(std::ssize(node.parents), "parent"), node.type.name, count);
    }
    used_.insert(&node);
    std::vector<Source> found(count);
    for (Index i = 0; i < count; ++i) found[i] = behind(*node.parents[i], node);
    return found;
  }

  Source behind(const Node& first_parent, const Node& first_child) const {
    const Node *parent = &first_parent, *child = &first_child;
    for (std::size_t steps = 0; parent->only_passes_on(); ++steps) {
      if (steps > wiring_.nodes().size()) throw cycle_through(*parent);
      if (parent->parents.size() != 1)
        throw parent->layer["parents"].error("'{}' must have one parent", parent->name);
      child = std::exchange(parent, parent->parents.front());
    }
    if (!parent->is_input() || !input_gives_answers_ || child == parent->children.front()) return {parent};
    if (parent->children.size() > 2)
      throw parent->layer.error(
          "the input layer has over two children; the first gets the samples, and the second the answers");
    return {parent, mode_.text != "reconstruction"};
  }

  static Error cycle_through(const Node& node) {
    return node.layer["parents"].error("'{}' depends on its own output, and a graph can have no cycle",
                                       node.name);
  }

  /// Version 0.98: the loss is a layer, of the prediction and the truth.
  void read_loss_layer(const Field& name) {
    input_gives_answers_ = true;
    const Node& loss = wiring_.find(name.text, name);
    if (!loss.is("cross_entropy") && !loss.is("mean_squared_error")) {
      throw name.error(
          "the objective is a {} layer, but only cross_entropy and mean_squared_error are supported",
          loss.type.name);
    }
    std::vector<Source> both = sources(loss, 2);
    if (loss.is("mean_squared_error") && both[0].node->is_input()) std::swap(both[0], both[1]);
    if (!both[1].node->is_input())
      throw loss.layer["parents"].error("the truth of '{}' must come from the input layer, not from '{}'",
                                        loss.name, both[1].node->name);
    if (both[1].is_answer && mode_.is_set() &&
        mode_.text != (loss.is("cross_entropy") ? "classification" : "regression"))
      throw mode_.error("{} with the target_mode '{}' is not supported", loss.type.name, mode_.text);
    if (both[1].is_answer && !mode_.is_set() && loss.is("mean_squared_error"))
      throw loss.type.error("mean_squared_error of labels is not supported; give the input a target_mode");
    set_loss(loss, loss.is("cross_entropy"), both[0], both[1]);
  }

  /// Earlier versions: the objective names the loss, and a target layer takes the prediction.
  void read_target_layer(const Field& term) {
    const std::string& function = term.is_set() ? term.text : term.name;
    const std::vector<std::string> functions{"mean_squared_error", "cross_entropy",
                                             "categorical_cross_entropy"};
    if (std::ranges::count(functions, function) == 0) throw term.unsupported(functions);
    const auto target = std::ranges::find_if(wiring_.nodes(), &Node::is_target);
    if (target == wiring_.nodes().end())
      throw term.error("this objective needs a target or reconstruction layer");

    std::vector<Source> found = sources(*target, target->parents.size() > 1 ? 2 : 1);
    for (const Field& field : target->type.fields) {
      if (field.name == "original_layer" || field.name == "paired_input_layer")
        found.push_back(behind(wiring_.find(field.text, field), *target));
      if (field.name == "shared_data_reader" && !field.is_set())
        throw field.error("'shared_data_reader: false' is not supported");
    }
    for (const Source& truth : std::span(found).subspan(1)) {
      if (!truth.node->is_input())
        throw target->type.error("the truth of '{}' must come from the input layer, not from '{}'",
                                 target->name, truth.node->name);
    }
    const bool reconstructs = target->is("reconstruction") || mode_.text == "reconstruction";
    const bool classifies = function != "mean_squared_error";
    if (!reconstructs && mode_.is_set() && mode_.text != (classifies ? "classification" : "regression"))
      throw mode_.error("{} with the target_mode '{}' is not supported", function, mode_.text);
    set_loss(*target, classifies, found.front(), {&wiring_.input(), !reconstructs});
  }

  void set_loss(const Node& loss, bool classifies, const Source& prediction, const Source& truth) {
    if (classifies && !(truth.is_answer && prediction.node->is("softmax")))
      throw loss.layer.error(
          "cross-entropy is supported only between a softmax layer and the labels, in that order");
    objective_.task = classifies        ? Task::classification
                      : truth.is_answer ? Task::regression
                                        : Task::reconstruction;
    objective_.loss = &loss;
    prediction_ = prediction;
    truth_ = truth;
  }

  void read_chain() {
    Source source =
        objective_.task == Task::classification ? sources(*prediction_.node, 1).front() : prediction_;
    for (; !source.node->is_input(); source = sources(*source.node, 1).front()) {
      if (used_.contains(source.node)) throw cycle_through(*source.node);
      objective_.chain.push_back(source.node);
    }
    if (objective_.chain.empty())
      throw objective_.loss->layer.error("no layer lies between the input and the loss");
    std::ranges::reverse(objective_.chain);
    if (source.is_answer) {
      throw objective_.chain.front()->layer.error(
          "'{}' reads the answers; the input layer gives the samples to its first child",
          objective_.chain.front()->name);
    }
  }

  Metric read_metric(const Field& metric) {
    if (metric.name == "layer_metric") {
      const Field name = metric["layer"];
      const Node& node = wiring_.find(name.text, name);
      return {measured_by(node, name), metric["name"].is_set() ? metric["name"].text : node.name,
              metric["unit"].text};
    }
    const bool classifies = objective_.task == Task::classification;
    if (metric.name == "categorical_accuracy" && classifies) return {"accuracy", "accuracy", "%"};
    if (metric.name == "mean_squared_error" && !classifies) return {"loss", "mean squared error"};
    if (metric.name == "pearson_correlation" && objective_.task == Task::reconstruction)
      return {"pearson", "Pearson's r"};
    throw metric.error("the metric '{}' is not supported with this objective", metric.name);
  }

  std::string measured_by(const Node& node, const Field& mention) {
    if (&node == objective_.loss || (node.is(objective_.loss->type.name) && compares(sources(node, 2))))
      return "loss";
    if (objective_.task == Task::classification && node.is("categorical_accuracy") &&
        compares(sources(node, 2)))
      return "accuracy";
    if (objective_.task == Task::reconstruction && is_pearson(node)) return "pearson";
    throw mention.error(
        "the metric of the layer '{}' is not supported; those that are compare the prediction with the "
        "truth, "
        "by the loss, categorical_accuracy or an autoencoder's Pearson's r",
        node.name);
  }

  bool compares(const std::vector<Source>& both) const {
    return std::ranges::is_permutation(both, std::vector{prediction_, truth_});
  }

  /// covariance(x, y) / sqrt(variance(x) variance(y)), all biased or none.
  bool is_pearson(const Node& node) {
    if (!node.is("divide")) return false;
    const std::vector<Source> fraction = sources(node, 2);
    const Node &covariance = *fraction[0].node, &root = *fraction[1].node;
    if (!covariance.is("covariance") || !root.is("sqrt") || !compares(sources(covariance, 2))) return false;
    const Node& product = *sources(root, 1).front().node;
    if (!product.is("multiply")) return false;
    std::vector<Source> varied;
    for (const Source& factor : sources(product, 2)) {
      if (!factor.node->is("variance") || factor.node->type["biased"].text != covariance.type["biased"].text)
        return false;
      varied.push_back(sources(*factor.node, 1).front());
    }
    return compares(varied);
  }

  const Wiring& wiring_;
  Field mode_;
  bool input_gives_answers_ = false;  // To its second child.
  Source prediction_{}, truth_{};
  std::set<const Node*> used_;
  Objective objective_;
};

}  // namespace

Objective read_objective(const Field& model, const Wiring& wiring) {
  return ObjectiveReader(wiring).read(model);
}

}  // namespace pragmanet::lbann
