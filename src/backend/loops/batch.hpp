// The kernels round a network, which every back end shares: batches in, losses and gradients out.
// Pointers are resident on `device`, and each function is complete on return.
#pragma once

#include <cstdint>

#include "core/index.hpp"

namespace pragmanet::loops {

/// Images as bytes, and how they become a network's input: x = byte * scale + shift.
struct ImageSource {
  const std::uint8_t* pixels = nullptr;  ///< [images][image_size]
  const std::int32_t* labels = nullptr;  ///< [images]
  Index image_size = 0;
  float scale = 1;
  float shift = 0;
};

/// Fills x [samples][image_size] and labels [samples] with the images that `order` [samples] names.
void gather_batch(int device, const ImageSource& source, const std::int32_t* order, Index samples, float* x,
                  std::int32_t* labels);

/// Enough sums to keep each short on a GPU, and few enough to download after every step.
inline constexpr Index kLossSums = 64;

/// Deals losses [samples] out to sums [kLossSums], in a fixed order.
void sum_losses(int device, const float* losses, Index samples, double* sums, bool add);

/// total [count] is the sum of parts [part_count][count], in order.
void sum_parts(int device, const float* parts, Index part_count, Index count, float* total);

void fill_zeros(int device, float* values, Index count);

}  // namespace pragmanet::loops
