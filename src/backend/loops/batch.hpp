// The kernels round a network, which every back end shares: batches in, losses and gradients out.
// Pointers are resident on `device`, and each function is complete on return.
#pragma once

#include <cstdint>

#include "core/element.hpp"
#include "core/shape.hpp"

namespace pragmanet::loops {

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

/// Gets the samples that `order` [samples] names.
struct Batch {
  const std::int32_t* order;
  Index samples;
  float* x;
  std::int32_t* truth;
};

void gather_batch(int device, const StoredSamples& stored, const Batch& batch);

/// The part of an image that becomes the input: its middle, unless it is `random`. Beyond the image the
/// values are 0.
struct Crop {
  Shape shape;
  bool random = false;
  Index pad = 0;
  bool flip = false;
  float zoom = 1;
};

/// Sample n's random numbers are those from 4 (first + n) on, under the key.
void gather_crops(int device, const StoredSamples& stored, const Batch& batch, const Crop& crop,
                  std::uint64_t key, Index first);

/// Enough sums to keep each short on a GPU, and few enough to download after every step.
inline constexpr Index kLossSums = 64;

/// Deals losses [samples] out to sums [kLossSums], in a fixed order.
void sum_losses(int device, const float* losses, Index samples, double* sums, bool add);

/// total [count] is the sum of parts [part_count][count], in order.
void sum_parts(int device, const float* parts, Index part_count, Index count, float* total);

void fill_zeros(int device, float* values, Index count);

}  // namespace pragmanet::loops
