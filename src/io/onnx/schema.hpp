// ONNX's messages. Only the schema is used: the checker that comes with it is too old for today's files.
#pragma once

#define ONNX_ML 1
#define ONNX_NAMESPACE onnx
#include <onnx/onnx_pb.h>

#include <set>
#include <string>
#include <vector>

#include "core/shape.hpp"

namespace pragmanet::onnx_io {

using Extents = std::vector<Index>;

// Keys of a model's metadata.
inline constexpr const char* kVersionKey = "pragmanet.format_version";
inline constexpr const char* kMetadataVersion = "1";
inline constexpr const char* kClassesKey = "pragmanet.classes";
inline constexpr const char* kPreprocessingKey = "pragmanet.preprocessing";
inline constexpr const char* kResizeKey = "pragmanet.resize";
inline constexpr const char* kLossKey = "pragmanet.loss";
inline constexpr const char* kTargetKey = "pragmanet.target";

/// A sample's axes in ONNX's order: the channels, and then so many spatial ones.
inline Extents extents_of(const Shape& shape, Index dimensions) {
  Extents extents{shape.channels, shape.depth, shape.height, shape.width};
  extents.erase(extents.begin() + 1, extents.end() - dimensions);
  return extents;
}

/// `name`, or else the first of name#2, name#3... that is free.
inline std::string claim_name(const std::string& name, std::set<std::string>& taken) {
  std::string free = name;
  for (int copy = 2; !taken.insert(free).second; ++copy) free = name + '#' + std::to_string(copy);
  return free;
}

}  // namespace pragmanet::onnx_io
