#include "data/codec/codec.hpp"

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <vector>

#include "data/codec/inspect.hpp"

namespace pragmanet {
namespace {

/// EXIF's orientations 2 to 8 are the seven other ways to turn and mirror a picture.
void turn_upright(cv::Mat& image, int orientation) {
  if (orientation >= 5 && orientation <= 8) image = image.t();
  if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) cv::flip(image, image, 1);
  if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) cv::flip(image, image, 0);
}

cv::Mat on_white(const cv::Mat& image) {
  cv::Mat_<cv::Vec3b> blended(image.size());
  for (int row = 0; row < image.rows; ++row) {
    for (int column = 0; column < image.cols; ++column) {
      const auto& pixel = image.at<cv::Vec4b>(row, column);
      for (int c = 0; c < 3; ++c) blended(row, column)[c] = 255 - ((255 - pixel[c]) * pixel[3] + 127) / 255;
    }
  }
  return blended;
}

/// libjpeg can shrink by 2, 4 or 8 as it decodes, at a fraction of the time and memory. Twice the wanted size
/// is kept, so that the resizing still averages.
int jpeg_flags(const Inspection& found, const Shape& shape) {
  const Index room =
      static_cast<Index>(std::min(found.width, found.height)) / (2 * std::max(shape.height, shape.width));
  return cv::IMREAD_ANYCOLOR | (room >= 8   ? cv::IMREAD_REDUCED_GRAYSCALE_8
                                : room >= 4 ? cv::IMREAD_REDUCED_GRAYSCALE_4
                                : room >= 2 ? cv::IMREAD_REDUCED_GRAYSCALE_2
                                            : 0);
}

/// The picture in 8 bits, grey or blue-green-red; empty if OpenCV can't read it.
cv::Mat read_picture(std::string_view file, const Inspection& found, const Shape& shape) {
  // Only IMREAD_UNCHANGED keeps alpha, and it ignores a JPEG's orientation. A JPEG has no alpha.
  const cv::_InputArray bytes(reinterpret_cast<const uchar*>(file.data()), static_cast<int>(file.size()));
  cv::Mat image = cv::imdecode(bytes, found.jpeg ? jpeg_flags(found, shape) : cv::IMREAD_UNCHANGED);
  if (image.empty() || image.channels() == 2 || (image.depth() != CV_8U && image.depth() != CV_16U))
    return {};
  if (found.png_transparent_grey && image.channels() == 1)
    image.setTo(65535, image == *found.png_transparent_grey);
  const int white = found.white.value_or(image.depth() == CV_16U ? 65535 : 255);
  if (white != 255) image.convertTo(image, CV_8U, 255.0 / white);
  turn_upright(image, found.png_orientation);
  return image.channels() == 4 ? on_white(image) : image;
}

Decoded decode(std::string_view file, const Shape& shape, std::uint8_t* pixels) {
  constexpr Decoded kUnreadable{.fault = "is not a picture, or is cut short, or has neither 8 nor 16 bits"};
  const Inspection found = inspect(file);
  if (found.fault) return {.fault = found.fault};
  try {
    cv::Mat image = read_picture(file, found, shape);
    if (image.empty()) return kUnreadable;
    const bool colour = shape.channels == 3;
    if (image.channels() == 3) {
      cv::cvtColor(image, image, colour ? cv::COLOR_BGR2RGB : cv::COLOR_BGR2GRAY);
    } else if (colour) {
      cv::cvtColor(image, image, cv::COLOR_GRAY2RGB);
    }
    const cv::Size size(static_cast<int>(shape.width), static_cast<int>(shape.height));
    const bool shrinks = size.width < image.cols || size.height < image.rows;
    cv::resize(image, cv::Mat(size, colour ? CV_8UC3 : CV_8UC1, pixels), size, 0, 0,
               shrinks ? cv::INTER_AREA : cv::INTER_LINEAR);
    return {.resized = image.size() != size};
  } catch (const cv::Exception&) {
    return kUnreadable;
  }
}

std::string encode_png(const Shape& shape, const std::uint8_t* pixels) {
  cv::Mat image(static_cast<int>(shape.height), static_cast<int>(shape.width), CV_8UC(shape.channels));
  std::copy_n(pixels, shape.size(), image.data);
  if (shape.channels == 3) cv::cvtColor(image, image, cv::COLOR_RGB2BGR);
  std::vector<uchar> file;
  cv::imencode(".png", image, file);
  return {file.begin(), file.end()};
}

}  // namespace

extern "C" const ImageCodec pragmanet_image_codec{decode, encode_png};

}  // namespace pragmanet
