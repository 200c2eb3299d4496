// Pretrained networks are published with Pillow's filters and torchvision's crop, and their accuracy repeats
// only with those. OpenCV's own bilinear and bicubic filters don't widen as a picture shrinks.
#include "data/images/codec/page.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <opencv2/imgproc.hpp>
#include <vector>

namespace pragmanet {
namespace {

using Filter = Resizing::Filter;

/// One axis: `from` pixels are resized to `to`, and `kept` of those are taken from `first` on.
struct Axis {
  Index from, to, first, kept;
};

/// `middle` starts at `(kept - middle) / 2` among the kept pixels. torchvision rounds its start to even.
Axis cropped_axis(Index from, Index to, Index kept, Index middle) {
  return {from, to, std::lrint((to - middle) / 2.0) - (kept - middle) / 2, kept};
}

double weight_at(double distance, Filter filter) {
  const double d = std::abs(distance);
  if (filter != Filter::bicubic) return std::max(1 - d, 0.0);
  return d < 1   ? (1.5 * d - 2.5) * d * d + 1
         : d < 2 ? -0.5 * (((d - 5) * d + 8) * d - 4)
                 : 0;  // Catmull-Rom.
}

/// Resizes each column. Bytes are rounded at once, as Pillow rounds them between its two passes.
cv::Mat resize_columns(const cv::Mat& image, const Axis& axis, Filter filter) {
  constexpr double kGrain = 0x1p-22;  // Of Pillow's weights.
  const double step = 1.0 * axis.from / axis.to, width = std::max(step, 1.0),
               reach = width * (filter == Filter::bicubic ? 2 : 1);
  cv::Mat result(static_cast<int>(axis.kept), image.cols, image.type()), sum, row;
  for (int i = 0; i < result.rows; ++i) {
    const double centre = (std::clamp<Index>(axis.first + i, 0, axis.to - 1) + 0.5) * step;
    const int begin = std::max(static_cast<int>(std::lround(centre - reach)), 0),
              end = std::min(static_cast<int>(std::lround(centre + reach)), image.rows);
    std::vector<double> weights;
    for (int j = begin; j < end; ++j) weights.push_back(weight_at((j + 0.5 - centre) / width, filter));
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    sum = cv::Mat::zeros(1, image.cols, CV_64FC(image.channels()));
    for (int j = begin; j < end; ++j) {
      image.row(j).convertTo(row, CV_64F);
      cv::scaleAdd(row, std::round(weights[j - begin] / total / kGrain) * kGrain, sum, sum);
    }
    sum.convertTo(result.row(i), image.depth(), 1, image.depth() == CV_8U ? kGrain / 2 : 0);  // Halves go up.
  }
  return result;
}

cv::Mat by_area(const cv::Mat& image, const Axis& rows, const Axis& columns) {
  const auto source = [](const Axis& axis) {
    const Index length = std::max<Index>(axis.kept * axis.from / axis.to, 1),
                first = (axis.from - length) / 2;
    return cv::Range(static_cast<int>(first), static_cast<int>(first + length));
  };
  const cv::Mat part = image(source(rows), source(columns));
  const cv::Size size(static_cast<int>(columns.kept), static_cast<int>(rows.kept));
  cv::Mat result;
  cv::resize(part, result, size, 0, 0,
             size.width < part.cols || size.height < part.rows ? cv::INTER_AREA : cv::INTER_LINEAR);
  return result;
}

}  // namespace

cv::Mat resized(const cv::Mat& image, const PictureForm& form) {
  if (image.channels() > 4) {  // More than OpenCV takes at once.
    std::vector<cv::Mat> channels;
    cv::split(image, channels);
    for (cv::Mat& channel : channels) channel = resized(channel, form);
    cv::Mat result;
    cv::merge(channels, result);
    return result;
  }
  Index height = form.shape.height, width = form.shape.width;
  if (form.resizing.keeps_aspect) {
    const bool wide = image.cols * height > image.rows * width;
    (wide ? width : height) = wide ? height * image.cols / image.rows : width * image.rows / image.cols;
  }
  const Axis rows = cropped_axis(image.rows, height, form.shape.height, form.middle.height),
             columns = cropped_axis(image.cols, width, form.shape.width, form.middle.width);
  if (form.resizing.filter == Filter::area) return by_area(image, rows, columns);
  const cv::Mat narrow = resize_columns(image.t(), columns, form.resizing.filter).t();
  return resize_columns(narrow, rows, form.resizing.filter);
}

}  // namespace pragmanet
