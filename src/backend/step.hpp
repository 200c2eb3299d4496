// The kernels round a network: batches in, losses and gradients out. Pointers are resident on their device.
#pragma once

#include <cstdint>
#include <optional>

#include <functional>
#include "core/element.hpp"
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
  bool flip = false;
  float zoom = 1;
};

/// Gets the samples that `order` [samples] names. In a crop, sample n's random numbers are those from
/// 4 (first + n) on, under the key.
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
