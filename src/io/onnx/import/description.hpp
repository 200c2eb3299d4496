#pragma once

#include <deque>
#include <set>
#include <string>
#include <vector>

#include "core/spec/spec.hpp"
#include "io/onnx/import/signal.hpp"
#include "ops/operation.hpp"

namespace pragmanet::onnx_io {

/// The Spec that an ONNX graph is turned into, layer by layer.
class Description {
 public:
  struct Entry {
    Spec keys;  ///< Without its name and inputs.
    std::vector<Output> inputs;
    std::vector<Weights> weights;
    Operation operation;  ///< As it was when it was added.

    std::string type() const { return keys.find("type")->text; }
  };

  Description(Index dimensions, const Shape& input) : dimensions_(dimensions), input_(input) {}

  Index dimensions() const { return dimensions_; }

  /// Throws what a model file would, and if the weights don't fit.
  Output add(Entry entry);

  /// A tensor as a layer of its own.
  Output add_tensor(Weights weights, bool trained);

  /// Null for the input.
  const Entry* entry_of(const Output& output) const;

  /// Its layer, if the node at hand may become part of that.
  Entry* open_entry_of(const Signal& signal);

  /// The signal with no gaps, and its axes lying in this order. It is copied only if it must be.
  Output arranged(Signal signal, const Extents& order, const Shape& shape);

  /// The same signal as the whole of some layer's output, with no factor pending.
  Signal settled(const Signal& signal);

  /// The same signal, with a layout whose `axes()` are known. With `plain`, that axis has one loop at most.
  Signal separable(const Signal& signal, std::optional<Index> plain = {});

  /// Through a layer that works element by element.
  Signal mapped(const Signal& signal, Spec keys);

  /// The layers that `output` depends on, with their weights moved into `file`.
  Spec layers(const Output& output, TensorFile& file);

  bool ends_in_softmax = false;
  std::set<std::string> constants;   ///< That the file's author may take for weights, but aren't trained.
  std::set<std::string> computed;    ///< Weights that the file computes from others.
  std::vector<std::string> tied;     ///< Layers that share weights in the file, and have a copy each here.
  std::vector<std::string> folded;   ///< Layers whose weights' names show that they took in a batch norm.
  std::vector<std::string> derived;  ///< Layers whose weights are `computed`.

 private:
  Shape own_shape(Index layer) const;

  Index dimensions_;
  Shape input_;
  std::deque<Entry> entries_;
};

/// A layer's output as a tensor whose axes lie in this order.
Signal signal_of(const Output& output, const Extents& extents, const Extents& order,
                 std::optional<BatchAxis> batch);

/// As a model file writes one.
Extents sides_of(const Shape& shape);

/// A layer that copies what a layout visits.
Spec view_of(const Layout::Nest& nest, Index offset, const Shape& shape);

}  // namespace pragmanet::onnx_io
