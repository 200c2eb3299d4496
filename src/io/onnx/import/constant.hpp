#pragma once

#include <string>

#include "core/files.hpp"
#include "io/onnx/schema.hpp"

namespace pragmanet::onnx_io {

/// A tensor that is known before any sample is: weights, or arithmetic on shapes.
struct Constant {
  Extents extents;
  bool is_real = false;  ///< Which of the two lists has the elements.
  std::vector<float> reals;
  std::vector<Index> integers;
  std::string transposed_from;  ///< The name that it keeps if it becomes weights.

  Index size() const { return is_real ? std::ssize(reals) : std::ssize(integers); }

  /// The elements at these places.
  Constant picked(Extents new_extents, const std::vector<Index>& places) const;
};

/// Throws if an extent is negative, or there are too many axes or elements.
Index volume_of(const Extents& extents);

/// "[2, 3]"
std::string text_of(const Extents& extents);

/// `folder` is the model's, and external data must lie inside it.
Constant decode(const onnx::TensorProto& tensor, const Path& folder);

/// The places of the elements that a nest of loops with these strides visits.
std::vector<Index> strided_places(const Extents& extents, const std::vector<Index>& strides, Index first = 0);

std::vector<Index> strides_of(const Extents& extents);

/// Axis i of the result is axis order[i].
Constant transposed(const Constant& constant, const std::vector<Index>& order);

}  // namespace pragmanet::onnx_io
