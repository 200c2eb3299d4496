// A network as data: what a model file or an importer describes, before any device or back end is involved.
#pragma once

#include <string>
#include <vector>

#include "backend/operation.hpp"

namespace pragmanet {

/// A trained tensor, and its place in the flat buffers of weights, gradients and optimizer state.
struct Parameter {
  std::string name;  ///< "conv1.weight"
  ParameterSpec spec;
  Index offset = 0;
};

struct Layer {
  std::string name;
  Operation operation;
  std::vector<Index> inputs;   ///< Positions in Graph::tensors.
  std::vector<Index> outputs;  ///< Likewise.
  std::vector<Parameter> parameters;
  Range flat;  ///< Its parameters in the flat buffers, with the zeros that align them.
};

/// Layers in the order of the forward pass. The last is the loss.
class Graph {
 public:
  static constexpr Index kImages = 0;
  static constexpr Index kLabels = 1;

  explicit Graph(const Shape& input);

  /// Adds a layer that reads the output of the last, or the images.
  void append(const std::string& name, const Operation& operation);

  const std::vector<Layer>& layers() const { return layers_; }
  const std::vector<TensorSpec>& tensors() const { return tensors_; }
  const Shape& input() const { return tensors_[kImages].shape; }
  const Shape& output() const { return tensors_[last_output()].shape; }

  Index last_output() const { return layers_.empty() ? kImages : layers_.back().outputs.front(); }
  Index losses() const { return layers_.back().outputs.back(); }

  std::vector<Parameter> parameters() const;
  Index parameter_count() const;

  /// The length of a flat buffer. The last layer lies first, in the order in which gradients become final.
  Index flat_size() const { return layers_.front().flat.end; }

  /// The operations from layer `first` on, for as long as each is the only reader of the one before.
  std::vector<Operation> run_from(Index first) const;

  Index reader_count(Index tensor) const;

 private:
  void place_parameters();

  std::vector<Layer> layers_;
  std::vector<TensorSpec> tensors_;
};

}  // namespace pragmanet
