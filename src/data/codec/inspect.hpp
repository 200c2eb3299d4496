// What OpenCV doesn't tell: it decodes half a JPEG without an error, drops some of a PNG's chunks, and leaves
// a binary PNM unscaled.
#pragma once

#include <optional>
#include <string_view>

namespace pragmanet {

struct Inspection {
  const char* fault = nullptr;
  bool jpeg = false;
  std::size_t width = 0, height = 0;        ///< As the header has them.
  std::optional<int> white;                 ///< The largest value, if a binary PNM declares one.
  int png_orientation = 1;                  ///< As EXIF numbers them.
  std::optional<int> png_transparent_grey;  ///< On the scale of the decoded picture.
};

/// Refuses a picture that is too large, before it takes any memory, and OpenCV's less common formats.
Inspection inspect(std::string_view file);

}  // namespace pragmanet
