#include "backend/loops/batch.hpp"

namespace pragmanet::loops {

void gather_batch(int device, const ImageSource& source, const std::int32_t* order, Index samples, float* x,
                  std::int32_t* labels) {
  const std::uint8_t* pixels = source.pixels;
  const std::int32_t* all_labels = source.labels;
  const Index size = source.image_size;
  const float scale = source.scale, shift = source.shift;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(pixels, all_labels, order, x, labels)
  for (Index n = 0; n < samples; ++n) {
    for (Index i = 0; i < size; ++i) {
      x[n * size + i] = static_cast<float>(pixels[order[n] * size + i]) * scale + shift;
      if (i == 0) labels[n] = all_labels[order[n]];
    }
  }
}

void sum_losses(int device, const float* losses, Index samples, double* sums, bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(losses, sums)
  for (Index i = 0; i < kLossSums; ++i) {
    double sum = add ? sums[i] : 0;
    for (Index n = i; n < samples; n += kLossSums) sum += losses[n];
    sums[i] = sum;
  }
}

void sum_parts(int device, const float* parts, Index part_count, Index count, float* total) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(parts, total)
  for (Index i = 0; i < count; ++i) {
    float sum = 0;
    for (Index part = 0; part < part_count; ++part) sum += parts[part * count + i];
    total[i] = sum;
  }
}

void fill_zeros(int device, float* values, Index count) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(values)
  for (Index i = 0; i < count; ++i) values[i] = 0;
}

}  // namespace pragmanet::loops
