#include "data/codec/inspect.hpp"

#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <memory>

namespace pragmanet {
namespace {

/// Bytes past the end count as zero.
std::size_t number_at(std::string_view bytes, std::size_t at, std::size_t length, bool big_endian = true) {
  std::size_t value = 0;
  for (std::size_t i = 0; i < length; ++i) {
    const std::size_t place = at + (big_endian ? i : length - 1 - i);
    value = value * 256 + (place < bytes.size() ? static_cast<std::uint8_t>(bytes[place]) : 0);
  }
  return value;
}

/// Segments are stepped over by their lengths, since a thumbnail inside one has an end marker of its own.
Inspection inspect_jpeg(std::string_view file) {
  Inspection found{.jpeg = true};
  constexpr std::size_t kFirstFrame = 0xc0, kProgressiveFrame = 0xc2, kFirstRestart = 0xd0, kStart = 0xd8,
                        kEnd = 0xd9, kFill = 0xff;
  for (std::size_t at = 2; (at = file.find('\xff', at)) != std::string_view::npos;) {
    const std::size_t marker = number_at(file, ++at, 1);
    if (marker == kEnd) return found;
    if (marker >= kFirstFrame && marker <= kProgressiveFrame)
      found.jpeg_shorter_side =
          static_cast<int>(std::min(number_at(file, at + 4, 2), number_at(file, at + 6, 2)));
    const bool has_length = marker > 1 && marker != kFill && (marker < kFirstRestart || marker > kStart);
    if (has_length) at += 1 + number_at(file, at + 1, 2);
  }
  return {.fault = "is a JPEG that was cut short"};
}

int exif_orientation(std::string_view exif) {
  constexpr std::size_t kOrientationTag = 0x0112, kEntrySize = 12;
  const bool big_endian = exif.starts_with("MM");
  const std::size_t directory = number_at(exif, 4, 4, big_endian);
  for (std::size_t i = 0; i < number_at(exif, directory, 2, big_endian); ++i) {
    const std::size_t entry = directory + 2 + i * kEntrySize;
    if (number_at(exif, entry, 2, big_endian) == kOrientationTag) {
      return static_cast<int>(number_at(exif, entry + 8, 2, big_endian));
    }
  }
  return 1;
}

/// A chunk is a length, a type, the data, and a checksum of type and data.
Inspection inspect_png(std::string_view file) {
  const int bit_depth = static_cast<int>(number_at(file, 24, 1));
  const bool grey = number_at(file, 25, 1) == 0;
  Inspection found;
  for (std::size_t at = 8, length = 0;; at += 12 + length) {
    length = number_at(file, at, 4);
    if (at + 12 + length > file.size()) return {.fault = "is a PNG that was cut short"};
    const std::string_view type = file.substr(at + 4, 4), data = file.substr(at + 8, length);
    const auto* checked = reinterpret_cast<const Bytef*>(file.data() + at + 4);
    if (crc32_z(0, checked, 4 + length) != number_at(file, at + 8 + length, 4)) {
      return {.fault = "is a PNG whose checksum is wrong"};
    }
    if (type == "IEND") return found;
    if (type == "eXIf") found.png_orientation = exif_orientation(data);
    if (type == "tRNS" && grey && bit_depth > 0) {
      found.png_transparent_grey = number_at(data, 0, 2) * (bit_depth < 8 ? 255 / ((1 << bit_depth) - 1) : 1);
    }
  }
}

/// The header's numbers are width, height and the largest value, with comments anywhere between.
Inspection inspect_pnm(std::string_view file) {
  int number = 0;
  std::size_t at = 2;
  for (int found = 0; found < 3;) {
    at = file.find_first_of("#0123456789", at);
    if (at == std::string_view::npos) return {};
    if (file[at] == '#') {
      at = file.find_first_of("\r\n", at);
    } else {
      at = std::from_chars(&file[at], std::to_address(file.end()), number).ptr - &file.front();
      ++found;
    }
  }
  return {.white = std::max(number, 1)};
}

}  // namespace

Inspection inspect(std::string_view file) {
  if (file.empty()) return {.fault = "is empty"};
  if (file.starts_with("\x89PNG")) return inspect_png(file);
  if (file.starts_with("P5") || file.starts_with("P6")) return inspect_pnm(file);
  return file.starts_with("\xff\xd8") ? inspect_jpeg(file) : Inspection{};
}

}  // namespace pragmanet
