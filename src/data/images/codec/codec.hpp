// This folder is a plug-in, opened when a picture is first decoded: merely loading OpenCV costs 0.1 s and 50
// MB.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/input_form.hpp"

namespace pragmanet {

/// What a picture is to become.
struct PictureForm {
  Shape shape;
  Shape middle;  ///< What a test will cut out of that.
  Resizing resizing;
  bool as_bytes = false;  ///< Whatever its depth.
  bool is_mask = false;   ///< Its greys, or the places in its palette, are classes, and are never mixed.
};

/// Of `from` pixels along a side, the one under the middle of `pixel` of `to`.
inline int nearest_pixel(Index pixel, Index from, Index to) {
  return static_cast<int>((2 * pixel + 1) * from / (2 * to));
}

struct Decoded {
  std::string fault;  ///< Completes a sentence that starts with the file's name.
  bool resized = false;
  double white = 255;           ///< As its format has it: 1 for floats.
  Index height = 0, width = 0;  ///< Upright, and before any resizing but a JPEG's own.
};

/// Pixels are [depth][height][width][channels], grey or in the order red, green, blue.
struct ImageCodec {
  /// Turns the picture upright, lays it on white, and brings it to the form. Whole values stay whole.
  Decoded (*decode)(std::string_view file, const PictureForm& form, float* pixels);
  std::string (*encode_png)(const Shape& shape, const std::uint8_t* pixels);
};

extern "C" const ImageCodec pragmanet_image_codec;

}  // namespace pragmanet
