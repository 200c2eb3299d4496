#pragma once

#include <map>
#include <string>
#include <vector>

#include "io/lbann/prototext/field.hpp"

namespace pragmanet::lbann {

struct Node {
  std::string name;
  Field layer;
  Field type;  ///< The message that says what it does, such as `relu {}`.
  std::vector<const Node*> parents, children;

  bool is(const std::string& kind) const { return type.name == kind; }
  bool is_input() const { return type.name.starts_with("input"); }
  bool only_passes_on() const { return is("split") || is("identity"); }

  /// Before version 0.98 such a layer fetched the truth, and the objective was no layer.
  bool is_target() const { return type.name.starts_with("target") || is("reconstruction"); }
};

/// A model's layers, joined by whichever of the three syntaxes the file has: indices, names in order, or
/// names of parents and children.
class Wiring {
 public:
  Wiring(const Field& model, Remarks& remarks);
  Wiring(const Wiring&) = delete;

  /// In the file's order.
  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& input() const { return *input_; }

  /// Whether the file has the oldest syntax.
  bool is_indexed() const { return indexed_; }

  /// The layer that has this name or index, which stands in the field `mention`.
  const Node& find(const std::string& name, const Field& mention) const {
    return nodes_[position(name, mention)];
  }

 private:
  void name_layers(const Field& model);
  void join_by_name();
  void join_by_order(Remarks& remarks);
  Index position(const std::string& name, const Field& mention) const;

  std::vector<Node> nodes_;
  std::map<std::string, Index> positions_;
  const Node* input_ = nullptr;
  bool indexed_ = false;
};

}  // namespace pragmanet::lbann
