// ONNX's messages. Only the schema is used: the checker that comes with it is too old for today's files.
#pragma once

#define ONNX_ML 1
#define ONNX_NAMESPACE onnx
#include <onnx/onnx_pb.h>

#include <set>
#include <string>
#include <vector>

#include <algorithm>
#include <numeric>
#include "core/shape.hpp"

namespace pragmanet::onnx_io {

using Extents = std::vector<Index>;

// Keys of a model's metadata.
inline constexpr const char* kVersionKey = "pragmanet.format_version";
inline constexpr const char* kMetadataVersion = "1";
inline constexpr const char* kClassesKey = "pragmanet.classes";
inline constexpr const char* kPreprocessingKey = "pragmanet.preprocessing";
inline constexpr const char* kResizeKey = "pragmanet.resize";
inline constexpr const char* kFitKey = "pragmanet.fit";
inline constexpr const char* kFilterKey = "pragmanet.filter";
inline constexpr const char* kColumnsKey = "pragmanet.columns";
inline constexpr const char* kLossKey = "pragmanet.loss";
inline constexpr const char* kTargetKey = "pragmanet.target";
inline constexpr const char* kMaskKey = "pragmanet.segmentation";
inline constexpr const char* kLayoutKey = "pragmanet.layout";
inline constexpr const char* kParametersKey = "pragmanet.parameters";

/// The `doc_string` of a Dropout that is stochastic depth.
inline constexpr const char* kWholeSamples = "pragmanet: whole samples";

/// That of an LSTM that skips padding, and of the nodes that only count its tokens.
inline constexpr const char* kUnpadded = "pragmanet: lengths of the tokens";

/// From the channels and up to three spatial axes.
inline Shape shape_of(Extents sides) {
  sides.insert(sides.begin() + 1, 4 - sides.size(), 1);
  return {sides[0], sides[2], sides[3], sides[1]};
}

/// A sample's channels and so many spatial axes. ONNX's operators have the channels first.
inline Extents extents_of(const Shape& shape, Index dimensions, bool channels_last = false) {
  Extents extents{shape.channels, shape.depth, shape.height, shape.width};
  extents.erase(extents.begin() + 1, extents.end() - dimensions);
  if (channels_last) std::ranges::rotate(extents, extents.begin() + 1);
  return extents;
}

/// The `perm` of a Transpose that moves a batch's channels to the end, or back from there.
inline Extents moving_channels(Index dimensions, bool to_end) {
  Extents order(dimensions + 2);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, to_end ? order.begin() + 2 : order.end() - 1, order.end());
  return order;
}

/// `name`, or else the first of name#2, name#3... that is free.
inline std::string claim_name(const std::string& name, std::set<std::string>& taken) {
  std::string free = name;
  for (int copy = 2; !taken.insert(free).second; ++copy) free = name + '#' + std::to_string(copy);
  return free;
}

}  // namespace pragmanet::onnx_io
