#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/spec/spec.hpp"
#include "io/onnx/schema.hpp"
#include "io/weights/safetensors.hpp"
#include "ops/operation.hpp"

namespace pragmanet::onnx_io {

/// A tensor that depends on the sample.
struct Signal {
  static constexpr Index kInput = -1;

  Index layer = kInput;  ///< That gives it.
  Shape shape;
  Extents extents;   ///< As ONNX sees a sample. Flattening changes these alone.
  bool sole = true;  ///< Nothing else reads that layer, which may therefore take in the node at hand.

  bool channels_last = false;  ///< As ONNX sees it, or saw it before it was flattened.

  bool is_flattened() const { return shape.pixels() > 1 && extents.size() == 1; }
};

struct Weights {
  std::string name;
  StoredTensor tensor;  ///< In PyTorch's layout.
};

/// The Spec that an ONNX graph is turned into, layer by layer.
class Description {
 public:
  struct Entry {
    Spec keys;  ///< Without its name and inputs.
    std::vector<Signal> inputs;
    std::vector<Weights> weights;

    std::string type() const { return keys.find("type")->text; }
  };

  explicit Description(Index dimensions) : dimensions_(dimensions) {}

  Index dimensions() const { return dimensions_; }

  /// Throws what a model file would, and if the weights don't fit. The result is flat if the first input is.
  Signal add(Entry entry);

  /// Null for the input.
  const Entry* source_of(const Signal& signal) const;

  /// Its source, if the node at hand may become part of that.
  Entry* open_source_of(const Signal& signal);

  /// The layers that `output` depends on, with their weights moved into `file`.
  Spec layers(const Signal& output, TensorFile& file);

  bool ends_in_softmax = false;
  std::set<std::string> constants;  ///< That the file's author may take for weights, but aren't trained.
  std::vector<std::string> tied;    ///< Layers that share weights in the file, and have a copy each here.
  std::vector<std::string> folded;  ///< Layers whose weights' names show that they took in a batch norm.

 private:
  Index dimensions_;
  std::vector<Entry> entries_;
};

}  // namespace pragmanet::onnx_io
