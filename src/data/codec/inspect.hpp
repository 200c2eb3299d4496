// What OpenCV doesn't tell: it decodes half a JPEG without an error, drops some of a PNG's chunks, and leaves
// a binary PNM unscaled.
#pragma once

#include <optional>
#include <string_view>

namespace pragmanet {

struct Inspection {
  const char* fault = nullptr;
  bool jpeg = false;
  int jpeg_shorter_side = 0;
  std::optional<int> white;                 ///< The largest value, if a binary PNM declares one.
  int png_orientation = 1;                  ///< As EXIF numbers them.
  std::optional<int> png_transparent_grey;  ///< On the scale of the decoded picture.
};

/// Walks a JPEG's markers, a PNG's chunks or a PNM's header. Other formats pass unexamined.
Inspection inspect(std::string_view file);

}  // namespace pragmanet
