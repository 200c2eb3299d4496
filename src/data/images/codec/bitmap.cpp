// BMP and PNM, which OpenCV decodes. It has no call that reads a header, and prints its complaints. So the
// few numbers that show a file to be whole are read here.
#include <array>
#include <charconv>
#include <cstring>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "data/images/codec/page.hpp"

namespace pragmanet {
namespace {

struct Header {
  double pixels = 0, least_bytes = 0, white = 255;
  bool has_alpha = false;
};

/// The oldest kind has 12 bytes. In the others, a negative height puts the top row first.
Header bmp_header(std::string_view file) {
  const auto number = [&](std::size_t at, std::size_t length) {
    std::int32_t value = 0;
    if (at + length <= file.size()) std::memcpy(&value, &file[at], length);
    return std::abs(1.0 * value);
  };
  const std::size_t length = number(14, 4) == 12 ? 2 : 4;
  const double width = number(18, length), height = number(18 + length, length),
               bits = number(20 + 2 * length, 2);
  const bool packed = length == 4 && (number(30, 4) == 1 || number(30, 4) == 2);
  return {width * height,
          number(10, 4) + (packed ? number(34, 4) : 4 * std::ceil(width * bits / 32) * height), 255,
          number(14, 4) >= 56 && number(66, 4) != 0};
}

/// Its numbers are width, height and any largest value, with comments anywhere between.
Header pnm_header(std::string_view file) {
  const int kind = (file[1] - '1') % 3;  // Bits, grey or colour.
  const bool binary = file[1] > '3';
  std::array<std::uint32_t, 3> numbers{0, 0, 255};
  std::size_t at = 2;
  for (int found = 0; found < (kind == 0 ? 2 : 3) &&
                      (at = file.find_first_of("#0123456789", at)) != std::string_view::npos;) {
    at = file[at] == '#'
             ? file.find_first_of("\r\n", at)
             : std::from_chars(&file[at], std::to_address(file.end()), numbers[found++]).ptr - &file.front();
  }
  const auto [width, height, most] = numbers;
  const double row =
      kind == 0 ? std::ceil(width / 8.0) : (2.0 * kind - 1) * width * (most > 255 || !binary ? 2 : 1);
  // OpenCV stretches only text of up to 8 bits to the full range.
  return {1.0 * width * height, at + (binary ? 1.0 : 0) + row * height,
          binary || most > 255 ? std::clamp(most, 1U, 65535U) : 255.0};
}

}  // namespace

Page read_bitmap(std::string_view file) {
  const Header header = file[0] == 'B' ? bmp_header(file) : pnm_header(file);
  require_few_pixels(header.pixels);
  if (header.least_bytes > file.size()) throw PictureFault(kUnreadable);
  cv::Mat image = cv::imdecode(
      cv::_InputArray(reinterpret_cast<const uchar*>(file.data()), static_cast<int>(file.size())),
      cv::IMREAD_UNCHANGED);
  if (image.empty()) throw PictureFault(kUnreadable);
  if (image.channels() > 1)
    cv::cvtColor(image, image,
                 image.channels() == 4 && header.has_alpha ? cv::COLOR_BGRA2RGBA : cv::COLOR_BGR2RGB);
  return page_of(image, header.white, 1);
}

}  // namespace pragmanet
