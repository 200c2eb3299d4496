// A network as data: what a model file or an importer describes, before any device or back end is involved.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/element.hpp"
#include "ops/operation.hpp"

namespace pragmanet {

/// A tensor that is saved with the model, and its place in the flat buffers of weights, gradients and
/// optimizer state.
struct Parameter {
  std::string name;  ///< "conv1.weight"
  ParameterSpec spec;
  Index offset = 0;

  /// With the zeros that align the next.
  Range flat() const { return {offset, offset + round_up(spec.size(), 64)}; }
};

struct Layer {
  std::string name;
  Operation operation;
  std::vector<Index> inputs;   ///< Positions in Graph::tensors.
  std::vector<Index> outputs;  ///< Likewise.
  std::vector<Parameter> parameters;

  bool can_learn() const { return !parameters.empty() && parameters.front().spec.is_trained(); }
};

/// Consecutive layers, as one kernel might cover them.
struct Run {
  std::vector<Operation> operations;
  /// The layer after each operation. A gate and its product with the gate's own input count as one Swish.
  std::vector<Index> ends;
};

/// Layers in the order of the forward pass. The last is the loss.
class Graph {
 public:
  static constexpr Index kInput = 0;
  static constexpr Index kTruth = 1;  ///< Labels or targets.

  /// `dimensions` is the number of axes that its windows slide along, from 1 to 3.
  Graph(const Shape& input, Index dimensions);

  /// Adds a layer that reads these tensors, and returns its first output. The loss completes the graph.
  Index append(const std::string& name, const Operation& operation, const std::vector<Index>& inputs,
               const std::vector<std::string>& parameter_names);

  /// The same classifier, whose truth is a target for each class in place of a label.
  Graph with_soft_targets() const;

  const std::vector<Layer>& layers() const { return layers_; }
  const std::vector<TensorSpec>& tensors() const { return tensors_; }
  Index dimensions() const { return dimensions_; }
  const Shape& input() const { return tensors_[kInput].shape; }
  const Shape& output() const { return tensors_[predictions()].shape; }

  /// What the loss reads.
  Index scores() const { return layers_.back().inputs.front(); }
  Index predictions() const { return layers_.back().outputs.front(); }
  Index losses() const { return layers_.back().outputs.back(); }
  Index truth() const { return layers_.back().inputs.back(); }
  Task task() const;
  /// The numbers in a sample's truth, if the data must give them and they are no label; otherwise 0.
  Index target_size() const {
    return has_targets(task()) || task() == Task::segmentation ? tensors_[kTruth].shape.size() : 0;
  }

  /// If the input is tokens, how many there are; otherwise 0.
  Index vocabulary() const;

  /// Whether a sample's result depends on the others in its batch.
  bool has_batch_norm() const;

  std::vector<Parameter> parameters() const;

  /// The last layer that has weights. There must be one.
  const Layer& head() const;

  /// Without the running statistics and the constants, which aren't trained.
  Index parameter_count() const;

  /// The length of a flat buffer. The last layer lies first, in the order in which gradients become final,
  /// and the running statistics lie together at the end.
  Index flat_size() const { return flat_size_; }

  /// Up to 16 operations from layer `first` on, for as long as each is the only reader of the one before.
  /// One of the later ones may be the sum of that and another tensor.
  Run run_from(Index first) const;

  /// The tensors that such layers take from outside: the first one's inputs, and then any that is added.
  std::vector<Index> inputs_of(Range layers) const;

  Index reader_count(Index tensor) const { return readers_[tensor]; }

 private:
  void place_parameters();
  std::optional<Swish> swish_at(Index layer, Index input) const;

  Index dimensions_;
  std::vector<Layer> layers_;
  std::vector<TensorSpec> tensors_;
  std::vector<Index> readers_{0, 0};
  Index flat_size_ = 0;
};

/// What a test reports besides the loss.
std::vector<std::string> metric_names(const Graph& graph);

/// Whether a shell pattern, such as "*.path2", names this or a block that it lies in.
bool matches(const std::vector<std::string>& patterns, const std::string& name);

}  // namespace pragmanet
