// What OpenCV doesn't tell: it decodes half a JPEG without an error, and drops some of a PNG's chunks.
#pragma once

#include <optional>
#include <string_view>

namespace pragmanet {

struct Inspection {
  const char* fault = nullptr;
  bool jpeg = false;
  int png_orientation = 1;                  ///< As EXIF numbers them.
  std::optional<int> png_transparent_grey;  ///< On the scale of the decoded picture.
};

/// Walks a JPEG's markers or a PNG's chunks. Other formats pass unexamined.
Inspection inspect(std::string_view file);

}  // namespace pragmanet
