#include "data/formats/npy_file.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>

#include <cstring>
#include "core/error.hpp"
#include "core/half.hpp"
#include "core/limits.hpp"
#include "core/spec/bounds.hpp"
#include "core/text.hpp"

namespace pragmanet {
namespace {

/// What lies between the delimiters after a key of the dictionary; empty if that isn't there.
std::string_view entry(std::string_view header, std::string_view key, char opening, char closing) {
  const std::size_t name = header.find(key);
  const std::size_t first = name == std::string_view::npos ? name : header.find(opening, name + key.size());
  return first == std::string_view::npos
             ? ""
             : header.substr(first + 1, header.find(closing, first + 1) - first - 1);
}

}  // namespace

NpyHeader::NpyHeader(InputFile& file) {
  const std::string name = file.path().string();
  std::array<char, 8> magic{};
  if (file.read_some(magic.data(), 8) < 8 || std::string_view(magic.data(), 6) != "\x93NUMPY") {
    throw Error("{} is no .npy file", name);
  }
  std::uint32_t length = 0;
  file.read(&length, magic[6] == 1 ? 2 : 4);
  if (length > limits::kNpyHeader)
    throw Error("{} has a header of {} bytes, and the limit is {}", name, length, limits::kNpyHeader);
  std::string header(length, '\0');
  file.read(header.data(), length);
  start = file.position();

  const std::string_view type = entry(header, "'descr':", '\'', '\'');
  if (type.size() > 2)
    kind = type[1], width = kExtent.parse(type.substr(2)).value_or(0), big_endian = type[0] == '>';
  const bool known =
      holds_text() ? width > 0 && !big_endian
                   : type.size() == 3 && (width == 1 || width == 2 || width == 4 || width == 8) &&
                         std::string_view(width == 1 ? "uib" : "uif").find(kind) != std::string_view::npos;
  if (!known || header.find("'descr': [") != std::string::npos) {
    throw Error("{} holds elements of type '{}'; only plain numbers are read, and labels of .astype(str)",
                name, type);
  }
  if (kind == 'U') width *= sizeof(char32_t);
  column_major = trimmed(entry(header, "'fortran_order'", ':', ',')) == "True";
  double bytes = width;
  for (const std::string& text : split(entry(header, "'shape':", '(', ')'), ',')) {
    if (trimmed(text).empty()) continue;
    const std::optional<Index> extent = parse_number<Index>(trimmed(text));
    if (!extent || *extent < 1) throw Error("{} has an axis of length '{}'", name, trimmed(text));
    extents.push_back(*extent);
    bytes *= *extent;
  }
  if (std::ssize(extents) > limits::kAxes)
    throw Error("{} has {} axes, and the limit is {}", name, extents.size(), limits::kAxes);
  if (extents.empty()) throw Error("{} holds one number, and no samples", name);
  if (bytes > file.most_bytes() - start)
    throw Error("{} was cut short: its header promises {:.0f} bytes of elements", name, bytes);
}

Element NpyHeader::element() const {
  if (kind == 'u' && width == 1) return Element::uint8;
  return width == 1 || (kind == 'i' && width == 2) ? Element::int16 : Element::float32;
}

double NpyHeader::value(const char* bytes, Index i) const {
  std::uint64_t bits = 0;
  for (Index byte = 0; byte < width; ++byte)
    bits = bits << 8 | static_cast<std::uint8_t>(bytes[i * width + (big_endian ? byte : width - 1 - byte)]);
  if (kind == 'f') {
    return width == 8   ? std::bit_cast<double>(bits)
           : width == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                        : from_half(bits);
  }
  const Index unused = 64 - 8 * width;
  return kind == 'i' ? static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused)
                     : static_cast<double>(bits);
}

std::string NpyHeader::text(const char* bytes, Index i) const {
  const char* const first = bytes + i * width;
  if (kind == 'S') return {first, std::find(first, first + width, '\0')};
  std::u32string letters(width / sizeof(char32_t), U'\0');
  std::memcpy(letters.data(), first, width);
  try {
    return Path(letters.substr(0, letters.find(U'\0'))).string();  // A path converts to UTF-8.
  } catch (const std::filesystem::filesystem_error&) {
    throw Error("label number {} of the array is not Unicode text", i);
  }
}

Index NpyHeader::row_size() const {
  return std::reduce(extents.begin() + 1, extents.end(), Index{1}, std::multiplies{});
}

}  // namespace pragmanet
