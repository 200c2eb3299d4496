#pragma once

#include <string>

#include "core/files.hpp"
#include "io/onnx/import/signal.hpp"

namespace pragmanet::onnx_io {

/// A tensor that is known before any sample is: weights, or arithmetic on shapes.
struct Constant {
  Extents extents;
  bool is_real = false;  ///< Which of the two lists has the elements.
  std::vector<float> reals;
  std::vector<Index> integers;
  std::string saved_as;  ///< The name that it keeps if it becomes weights. It has none if it was computed.
  /// If it is trained, or made from what is: the same as layers, for where it is no layer's own weights.
  std::optional<Signal> learned;

  Index size() const { return is_real ? std::ssize(reals) : std::ssize(integers); }
  long double at(Index i) const { return is_real ? static_cast<long double>(reals[i]) : integers[i]; }

  /// The elements at these places.
  Constant picked(Extents new_extents, const std::vector<Index>& places) const;
};

/// `folder` is the model's, and external data must lie inside it.
Constant decode(const onnx::TensorProto& tensor, const Path& folder);

/// Axis i of the result is axis order[i].
Constant transposed(const Constant& constant, const Extents& order);

/// To extents that its own broadcast to.
Constant expanded(const Constant& constant, const Extents& extents);

/// Throws for more than a mask could need, since a few bytes of a file can ask for any size.
void require_small(const Extents& extents);

}  // namespace pragmanet::onnx_io
