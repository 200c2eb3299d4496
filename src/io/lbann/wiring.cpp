#include "io/lbann/wiring.hpp"

#include <algorithm>

namespace pragmanet::lbann {
namespace {

void add_once(std::vector<const Node*>& nodes, const Node& node) {
  if (std::ranges::count(nodes, &node) == 0) nodes.push_back(&node);
}

}  // namespace

Wiring::Wiring(const Field& model, Remarks& remarks) {
  name_layers(model);
  for (const Node& node : nodes_) {
    if (node.is_input() && input_)
      throw node.layer.error("'{}' is a second input layer, and only one is supported", node.name);
    if (node.is_input()) input_ = &node;
  }
  if (!input_) throw model.error("the model has no input layer");
  join_by_name();
  join_by_order(remarks);
  for (const Node& node : nodes_) {
    for (const Node* parent : node.parents) add_once(nodes_[parent - nodes_.data()].children, node);
  }
  if (!input_->parents.empty())
    throw input_->layer.error("the input layer '{}' can have no parent", input_->name);
}

void Wiring::name_layers(const Field& model) {
  for (const Field& layer : model.all("layer")) {
    const Field type =
        layer.choice("type", {"name", "parents", "children", "index", "parent",
                              "num_neurons_from_data_reader", "data_layout", "device_allocation"});
    const Index place = std::ssize(nodes_);
    if (place == limits::kLayers) throw layer.error("the limit is {} layers", limits::kLayers);
    indexed_ |= layer.has("index");
    const std::string name =
        layer["name"].is_set() ? layer["name"].text : fmt::format("{}{}", type.name, place + 1);
    if (!positions_.emplace(name, place).second)
      throw layer["name"].error("an earlier layer is also named '{}'", name);
    if (layer.has("index")) positions_.emplace(layer["index"].text, place);
    nodes_.push_back({name, layer, type});
  }
}

void Wiring::join_by_name() {
  for (Node& node : nodes_) {
    const Field parents = node.layer["parents"];
    for (const std::string& name : parents.words()) node.parents.push_back(&find(name, parents));
  }
  for (Node& node : nodes_) {
    const Field children = node.layer["children"];
    for (const std::string& name : children.words()) {
      Node& child = nodes_[position(name, children)];
      add_once(node.children, child);
      add_once(child.parents, node);
    }
  }
}

/// A layer that nothing feeds reads the one before it. So does a target that has only been given its truth.
void Wiring::join_by_order(Remarks& remarks) {
  for (std::size_t i = 1; i < nodes_.size(); ++i) {
    Node& node = nodes_[i];
    const Node& before = nodes_[i - 1];
    const bool lacks_prediction = node.is_target() && node.parents == std::vector{input_};
    if (node.is_input() || !(node.parents.empty() || lacks_prediction)) continue;
    node.parents.insert(node.parents.begin(), &before);
    if (const Field parent = node.layer["parent"];
        parent.is_set() && parent.text != before.layer["index"].text) {
      remarks.insert(
          fmt::format("{}:{}: 'parent: {}' is not the layer before; as in LBANN, the file's order decides",
                      parent.file, parent.line, parent.text));
    }
  }
}

Index Wiring::position(const std::string& name, const Field& mention) const {
  if (positions_.contains(name)) return positions_.at(name);
  std::vector<std::string> names;
  names.reserve(nodes_.size());
  for (const Node& node : nodes_) names.push_back(node.name);
  throw mention.error("'{}' names '{}', but there is no such layer; the nearest name is '{}'", mention.name,
                      name, nearest(name, names));
}

}  // namespace pragmanet::lbann
