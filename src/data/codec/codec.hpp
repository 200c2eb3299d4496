// This folder is a plug-in, opened when a picture is first decoded: merely loading OpenCV costs 0.1 s and 50
// MB.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/shape.hpp"

namespace pragmanet {

struct Decoded {
  const char* fault = nullptr;  ///< Completes a sentence that starts with the file's name.
  bool resized = false;
};

/// Pixels are [height][width][channels], grey or in the order red, green, blue.
struct ImageCodec {
  /// Turns the picture upright, lays it on white, and brings it to 8 bits and to `shape`.
  Decoded (*decode)(std::string_view file, const Shape& shape, std::uint8_t* pixels);
  std::string (*encode_png)(const Shape& shape, const std::uint8_t* pixels);
};

}  // namespace pragmanet
