#include "data/codec/inspect.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <memory>

#include "core/checksum.hpp"
#include "core/limits.hpp"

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
  constexpr std::size_t kFirstFrame = 0xc0, kFirstRestart = 0xd0, kStart = 0xd8, kEnd = 0xd9, kFill = 0xff;
  for (std::size_t at = 2; (at = file.find('\xff', at)) != std::string_view::npos;) {
    const std::size_t marker = number_at(file, ++at, 1);
    if (marker == kEnd) return found;
    const bool is_table = marker % 4 == 0 && marker != kFirstFrame;
    if (marker >= kFirstFrame && marker < kFirstRestart && !is_table) {
      found.height = std::max(found.height, number_at(file, at + 4, 2));
      found.width = std::max(found.width, number_at(file, at + 6, 2));
    }
    const bool has_length = marker > 1 && marker != kFill && (marker < kFirstRestart || marker > kStart);
    if (has_length) at += 1 + number_at(file, at + 1, 2);
  }
  return {.fault = "is a JPEG that was cut short"};
}

/// From a TIFF's first directory. EXIF data is a TIFF.
std::size_t tiff_number(std::string_view tiff, std::size_t tag, std::size_t otherwise) {
  constexpr std::size_t kEntrySize = 12;
  const auto number = [&](std::size_t at, std::size_t length) {
    return number_at(tiff, at, length, tiff.starts_with("MM"));
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + i * kEntrySize;
    const bool is_short = number(entry + 2, 2) == 3;
    if (number(entry, 2) == tag) return number(entry + 8, is_short ? 2 : 4);
  }
  return otherwise;
}

constexpr std::size_t kWidthTag = 256, kHeightTag = 257, kOrientationTag = 274;

/// The oldest header has 12 bytes. In the others, a negative height puts the top row first.
Inspection inspect_bmp(std::string_view file) {
  const std::size_t length = number_at(file, 14, 4, false) == 12 ? 2 : 4;
  const auto side = [&](std::size_t at) -> std::size_t {
    return std::abs(std::int64_t{static_cast<std::int32_t>(number_at(file, at, length, false))});
  };
  return {.width = side(18), .height = side(18 + length)};
}

/// A chunk is a length, a type, the data, and a checksum of type and data.
Inspection inspect_png(std::string_view file) {
  const int bit_depth = static_cast<int>(number_at(file, 24, 1));
  const bool grey = number_at(file, 25, 1) == 0;
  Inspection found{.width = number_at(file, 16, 4), .height = number_at(file, 20, 4)};
  for (std::size_t at = 8, length = 0;; at += 12 + length) {
    length = number_at(file, at, 4);
    if (at + 12 + length > file.size()) return {.fault = "is a PNG that was cut short"};
    const std::string_view type = file.substr(at + 4, 4), data = file.substr(at + 8, length);
    if (checksum(file.substr(at + 4, 4 + length)) != number_at(file, at + 8 + length, 4)) {
      return {.fault = "is a PNG whose checksum is wrong"};
    }
    if (type == "IEND") return found;
    if (type == "eXIf") found.png_orientation = static_cast<int>(tiff_number(data, kOrientationTag, 1));
    if (type == "tRNS" && grey && bit_depth > 0) {
      found.png_transparent_grey = number_at(data, 0, 2) * (bit_depth < 8 ? 255 / ((1 << bit_depth) - 1) : 1);
    }
  }
}

/// The header's numbers are width, height and the largest value, with comments anywhere between.
Inspection inspect_pnm(std::string_view file) {
  std::array<std::uint32_t, 3> numbers{};
  std::size_t at = 2;
  for (int found = 0; found < 3 && (at = file.find_first_of("#0123456789", at)) != std::string_view::npos;) {
    at = file[at] == '#'
             ? file.find_first_of("\r\n", at)
             : std::from_chars(&file[at], std::to_address(file.end()), numbers[found++]).ptr - &file.front();
  }
  const bool unscaled = file[1] == '5' || file[1] == '6';
  return {.width = numbers[0],
          .height = numbers[1],
          .white = unscaled ? std::optional<int>(std::clamp(numbers[2], 1U, 65535U)) : std::nullopt};
}

Inspection inspect_header(std::string_view file) {
  using namespace std::string_view_literals;
  if (file.empty()) return {.fault = "is empty"};
  if (file.starts_with("\xff\xd8")) return inspect_jpeg(file);
  if (file.starts_with("\x89PNG")) return inspect_png(file);
  if (file.starts_with("BM")) return inspect_bmp(file);
  if (file.size() > 1 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6') return inspect_pnm(file);
  if (file.starts_with("II*\0"sv) || file.starts_with("MM\0*"sv))
    return {.width = tiff_number(file, kWidthTag, 0), .height = tiff_number(file, kHeightTag, 0)};
  if (file.starts_with("RIFF")) return {};  // WebP's own limit is below ours.
  return {.fault = "is not a picture in JPEG, PNG, BMP, PNM, TIFF or WebP"};
}

}  // namespace

Inspection inspect(std::string_view file) {
  const Inspection found = inspect_header(file);
  if (found.width * found.height > limits::kPixels)
    return {.fault = "has more pixels than the limit of 2^28"};
  return found;
}

}  // namespace pragmanet
