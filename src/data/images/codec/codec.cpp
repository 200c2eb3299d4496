#include "data/images/codec/codec.hpp"

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <vector>

#include <algorithm>
#include <cmath>
#include "data/images/codec/page.hpp"

namespace pragmanet {
namespace {

/// EXIF's orientations 2 to 8 are the seven other ways to turn and mirror a picture.
void turn_upright(cv::Mat& image, int orientation) {
  if (orientation >= 5 && orientation <= 8) image = image.t();
  if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) cv::flip(image, image, 1);
  if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) cv::flip(image, image, 0);
}

void lay_on_white(Page& page) {
  if (page.alpha.empty()) return;
  cv::Mat opacity, values;
  page.alpha.convertTo(opacity, CV_32F, 1 / page.white);
  page.pixels.convertTo(values, CV_32F);
  float* value = values.ptr<float>();
  for (const double share : cv::Mat_<float>(opacity)) {
    for (int c = 0; c < values.channels(); ++c, ++value)
      *value = static_cast<float>(*value * (page.premultiplied ? 1 : share) + page.white * (1 - share));
  }
  page.pixels = values;
}

std::vector<Page> read_pages(std::string_view file, const PictureForm& form) {
  // Shrinking a JPEG as it is decoded takes a fraction of the time. Twice the size is kept, so that the
  // resizing still averages.
  const Index least_side =
      form.resizing.filter == Resizing::Filter::area ? 2 * std::max(form.shape.height, form.shape.width) : 0;
  if (file.empty()) throw PictureFault("is empty");
  if (form.is_mask && file.starts_with("\xff\xd8"))
    throw PictureFault("is a JPEG, which blurs a mask's classes; save it as a PNG");
  if (file.starts_with("\xff\xd8")) return {read_jpeg(file, static_cast<int>(least_side))};
  if (file.starts_with("\x89PNG")) return {read_png(file, form.is_mask)};
  if (file.starts_with("RIFF")) return {read_webp(file)};
  if (file.starts_with("II") || file.starts_with("MM")) return read_tiff(file);
  if (file.starts_with("BM") || (file.size() > 1 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6'))
    return {read_bitmap(file)};
  throw PictureFault("is not a picture in JPEG, PNG, BMP, PNM, TIFF or WebP");
}

void round_all(cv::Mat& floats) {
  for (float& value : cv::Mat_<float>(floats.reshape(1))) value = std::nearbyint(value);
}

/// Whatever fits into bytes takes their path, so that the same pixels give the same result from any file.
/// Returns whether the values are whole.
bool narrow(Page& page, bool as_bytes) {
  if (page.white != 255 && (as_bytes || (page.white < 255 && page.pixels.depth() == CV_8U))) {
    page.pixels.convertTo(page.pixels, CV_8U, 255 / page.white);
    page.white = 255;
  }
  if (page.pixels.depth() == CV_8U) return true;
  page.pixels.convertTo(page.pixels, CV_32F);
  if (!cv::checkRange(page.pixels)) throw PictureFault("has a value that is not finite");
  if (page.white > 1) round_all(page.pixels);
  const cv::Mat_<float> values = page.pixels.reshape(1);
  const bool whole = std::ranges::all_of(values, [](float value) { return value == std::floor(value); });
  if (whole && cv::checkRange(values, true, nullptr, 0, 256)) page.pixels.convertTo(page.pixels, CV_8U);
  return whole;
}

std::string plural(Index count, const std::string& noun) {
  return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

/// Upright, and from the nearest pixels.
cv::Mat fitted_mask(const Page& page, const PictureForm& form) {
  std::vector<cv::Mat> planes;
  cv::split(page.pixels, planes);
  for (const cv::Mat& plane : planes) {
    if (cv::countNonZero(plane != planes.front()) > 0)
      throw PictureFault("has colours; a mask must be grey, or have a palette");
  }
  cv::Mat stored, mask(static_cast<int>(form.shape.height), static_cast<int>(form.shape.width), CV_32F);
  planes.front().convertTo(stored, CV_32F);
  turn_upright(stored, page.orientation);
  for (int row = 0; row < mask.rows; ++row) {
    for (int column = 0; column < mask.cols; ++column)
      mask.at<float>(row, column) = stored.at<float>(nearest_pixel(row, stored.rows, mask.rows),
                                                     nearest_pixel(column, stored.cols, mask.cols));
  }
  return mask;
}

/// Upright, on white, and with so many channels.
cv::Mat fitted(Page& page, Index channels, const PictureForm& form, Decoded& result) {
  const bool sideways = page.orientation >= 5 && page.orientation <= 8;
  result.height = sideways ? page.pixels.cols : page.pixels.rows;
  result.width = sideways ? page.pixels.rows : page.pixels.cols;
  if (form.is_mask) return fitted_mask(page, form);
  lay_on_white(page);
  const bool whole = narrow(page, form.as_bytes);
  cv::Mat image = page.pixels;
  turn_upright(image, page.orientation);
  if (image.channels() != channels) {
    if (image.channels() * channels != 3)
      throw PictureFault("has " + plural(image.channels(), "channel") + ", but the model takes " +
                         std::to_string(channels));
    cv::cvtColor(image, image, channels == 1 ? cv::COLOR_RGB2GRAY : cv::COLOR_GRAY2RGB);
  }
  result.resized |= image.rows != form.shape.height || image.cols != form.shape.width;
  result.white = page.white;
  resized(image, form).convertTo(image, CV_32F);
  if (whole && page.pixels.depth() != CV_8U) round_all(image);
  return image;
}

/// Pages are the model's depth or, if they are grey, its channels.
Decoded lay_out(std::vector<Page> pages, const PictureForm& form, float* pixels) {
  const Shape& shape = form.shape;
  const Index count = std::ssize(pages);
  const bool as_channels =
      shape.depth == 1 && count > 1 && count == shape.channels &&
      std::ranges::all_of(pages, [](const Page& page) { return page.pixels.channels() == 1; });
  if (!as_channels && count != shape.depth) {
    throw PictureFault("has " + plural(count, "page") + ", but the model takes " +
                       plural(shape.channels, "channel") + " in " + plural(shape.depth, "plane"));
  }
  Decoded result;
  cv::Mat all(static_cast<int>(shape.depth * shape.height), static_cast<int>(shape.width),
              CV_32FC(shape.channels), pixels);
  for (int i = 0; i < count; ++i) {
    const cv::Mat image = fitted(pages[i], as_channels ? 1 : shape.channels, form, result);
    as_channels ? cv::insertChannel(image, all, i)
                : image.copyTo(all.rowRange(i * image.rows, (i + 1) * image.rows));
  }
  return result;
}

Decoded decode(std::string_view file, const PictureForm& form, float* pixels) {
  try {
    return lay_out(read_pages(file, form), form, pixels);
  } catch (const cv::Exception&) {
    return {kUnreadable};
  } catch (const PictureFault& fault) {
    return {fault.what()};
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
