// The kernels round a network: batches in, losses and gradients out. Pointers are resident on their device.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>

#include "core/element.hpp"
#include "core/random.hpp"
#include "core/shape.hpp"

namespace pragmanet {

/// Runs a call, or queues it. It is empty if the back end declines.
template <class StepCall>
using StepKernel = std::function<void(const StepCall&)>;

/// Samples as they were stored, and how they become a network's input: x = (value - centre) * scale. That
/// form has no multiply-add to fuse, and so gives the same bits on every device.
struct StoredSamples {
  const void* values = nullptr;  ///< [samples][shape.size()]
  Element element = Element::uint8;
  Shape shape;
  const std::int32_t* truth = nullptr;  ///< [samples][truth_size]: a label, or the bits of targets.
  Index truth_size = 1;
  const float* factors = nullptr;  ///< [factor_count][centre, scale], for one channel or for each.
  Index factor_count = 1;
  bool logarithm = false;  ///< The value is first replaced by ln(1 + value).
};

/// The part of an image that becomes the input: its middle, unless it is `random`. Beyond the image the
/// values are 0.
struct Crop {
  Shape shape;
  bool random = false;
  Index pad = 0;
  bool flip = false;  ///< By chance,
  float zoom = 1;
  const std::uint8_t* flips = nullptr;  ///< or else as this says for each sample.
};

/// Where one sample's input pixels fall along an axis of its image, in a box that is resized to the input.
class CropAxis {
 public:
  static constexpr int kDown = 1, kAcross = 2;

  /// From 0 to 1: one of the four random numbers of the sample at this position in its batch.
  static float draw(std::uint64_t key, Index position, int which) {
    return static_cast<float>(Random::bits_of(key, 4 * position + which) >> 40) * 0x1p-24F;
  }

  /// `n` counts from the sample at position `first`.
  CropAxis(const Crop& crop, std::uint64_t key, Index first, Index n, int axis, int pixels, int extent)
      : zooms_(crop.zoom < 1),
        mirrored_(axis == kAcross &&
                  (crop.flips ? crop.flips[n] != 0 : crop.flip && draw(key, first + n, 3) < 0.5F)),
        pixels_(pixels) {
    const float side = std::sqrt(crop.zoom + (1 - crop.zoom) * draw(key, first + n, 0));
    box_ = zooms_ ? static_cast<int>(std::ceil(side * extent)) : pixels;
    const int pad = static_cast<int>(crop.pad), room = extent - box_ + 2 * pad;
    start_ = (crop.random ? static_cast<int>(draw(key, first + n, axis) * (room + 1)) : room / 2) - pad;
  }

  float source(int pixel) const {
    if (mirrored_) pixel = pixels_ - 1 - pixel;
    if (!zooms_) return static_cast<float>(start_ + pixel);
    const float inside = (pixel + 0.5F) * box_ / pixels_ - 0.5F;
    return start_ + (inside < 0 ? 0 : inside > box_ - 1 ? box_ - 1 : inside);
  }
  int nearest_source(int pixel) const { return static_cast<int>(std::floor(source(pixel) + 0.5F)); }

 private:
  bool zooms_, mirrored_;
  int pixels_, box_, start_;
};

/// Gets the samples that `order` [samples] names. They lie from position `first` on in their batch, which
/// with the key decides a crop's random numbers.
struct GatherCall {
  StoredSamples stored;
  const std::int32_t* order;
  Index samples;
  float* x;
  std::int32_t* truth;
  std::optional<Crop> crop;
  std::uint64_t key = 0;
  Index first = 0;
};

/// Enough sums to keep each short on a GPU, and few enough to download after every step.
inline constexpr Index kLossSums = 64;

/// Deals losses [samples] out to sums [kLossSums], in a fixed order.
struct LossCall {
  const float* losses;
  Index samples;
  double* sums;
  bool add;
};

/// total [count] is the sum of parts [part_count][count], in order.
struct ReduceCall {
  const float* parts;
  Index part_count, count;
  float* total;
};

/// Complete on return.
void fill_zeros(int device, float* values, Index count);

}  // namespace pragmanet
