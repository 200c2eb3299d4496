#pragma once

#include <opencv2/core.hpp>
#include <stdexcept>
#include <string_view>
#include <vector>
#include "core/limits.hpp"
#include "data/images/codec/codec.hpp"

namespace pragmanet {

/// One plane of a picture, as its file has it.
struct Page {
  cv::Mat pixels;  ///< Bytes or floats: grey, red-green-blue, or any other channels.
  cv::Mat alpha;   ///< Empty, or from 0 to `white`.
  double white = 255;
  int orientation = 1;  ///< As EXIF numbers them.
  bool premultiplied = false;
};

/// Completes a sentence that starts with the file's name.
using PictureFault = std::runtime_error;

inline constexpr const char* kUnreadable = "is not a picture, or is cut short";

inline constexpr const char* kAnimation = "is an animation, and only a still picture is read";

/// Throws before a picture that is too large takes any memory.
inline void require_few_pixels(double count) {
  if (count > limits::kPixels) throw PictureFault("has more pixels than the limit of 2^28");
}

/// From interleaved channels, of which the second or fourth is alpha.
inline Page page_of(const cv::Mat& channels, double white, int orientation) {
  Page page{channels, {}, white, orientation};
  if (channels.channels() % 2 == 1) return page;
  std::vector<cv::Mat> planes;
  cv::split(channels, planes);
  page.alpha = planes.back();
  cv::merge(planes.data(), planes.size() - 1, page.pixels);
  return page;
}

// Each format's own library tells of damage, depth, pages and orientation, which OpenCV would hide.

/// It may shrink the picture by 2, 4 or 8, as long as both sides keep `least_side`, unless that is 0.
Page read_jpeg(std::string_view file, int least_side);
/// `as_stored` keeps a palette's places, and greys of under 8 bits, as they are.
Page read_png(std::string_view file, bool as_stored);
Page read_webp(std::string_view file);

/// Without its thumbnails.
std::vector<Page> read_tiff(std::string_view file);

/// BMP and PNM.
Page read_bitmap(std::string_view file);

/// Bytes or floats, with any number of channels, at the form's height and width.
cv::Mat resized(const cv::Mat& image, const PictureForm& form);

}  // namespace pragmanet
