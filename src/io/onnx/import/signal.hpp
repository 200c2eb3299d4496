#pragma once

#include <functional>
#include <memory>

#include "io/onnx/import/layout.hpp"
#include "io/weights/safetensors.hpp"

namespace pragmanet::onnx_io {

struct Weights {
  std::string name;
  StoredTensor tensor;  ///< In PyTorch's layout.
};

/// A layer's output, with the shape in which somebody reads it.
struct Output {
  static constexpr Index kInput = -1;

  Index layer = kInput;
  Shape shape;

  bool operator==(const Output&) const = default;
};

/// Where the samples lie in a tensor: each has `inner` neighbours along an axis, which may have other things
/// too. Nobody needs to know in a file whose batch is 1, and a tensor that is the same for all has no such
/// axis.
struct BatchAxis {
  Index axis, inner = 1;

  bool operator==(const BatchAxis&) const = default;
};

struct Scores;

/// A tensor that layers compute. Its layout is of one sample's part, in their output.
struct Signal {
  Output source;
  Layout layout;
  std::optional<BatchAxis> batch;
  double factor = 1;  ///< That no layer has yet multiplied it by.
  bool sole = true;   ///< Nothing else reads that layer, which may therefore take in the node at hand.

  std::shared_ptr<const Scores> scores;  ///< If it may be on its way through an attention.
  /// An initializer that has no layer until one is needed.
  std::function<Output()> make_source;

  const Extents& extents() const { return layout.extents; }
  Index rank() const { return layout.rank(); }
  bool is_whole() const { return layout.fills(source.shape.size()); }
};

/// factor * queries * keys + biases, or their softmax.
struct Scores {
  Signal queries, keys;
  double factor = 1;
  std::vector<Signal> biases;  ///< Expanded to the scores' size.
  bool normalised = false;

  Scores times(double scale) const {
    Scores scaled = *this;
    scaled.factor *= scale;
    for (Signal& bias : scaled.biases) bias.factor *= scale;
    return scaled;
  }
};

}  // namespace pragmanet::onnx_io
