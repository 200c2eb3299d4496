#include "backend/recipe_kernels.hpp"

namespace pragmanet {
namespace {

/// ITU-R BT.601's luma, of a pixel as it was stored.
float grey_of(const float* pixel, Index channels, const float* factors, Index factor_step) {
  const auto stored = [&](Index c) {
    return pixel[c] / factors[c * factor_step + 1] + factors[c * factor_step];
  };
  return channels == 1 ? stored(0) : 0.299F * stored(0) + 0.587F * stored(1) + 0.114F * stored(2);
}

}  // namespace

void crop_masks(int device, const GatherCall& call, float ignored) {
  const Crop& crop = call.crop.value();
  const std::uint64_t key = call.key;
  const Index samples = call.samples, first = call.first, pad = crop.pad;
  const int H = crop.shape.height, W = crop.shape.width;
  const bool random = crop.random, flip = crop.flip;
  const float zoom = crop.zoom, *masks = reinterpret_cast<const float*>(call.stored.truth);
  const std::uint8_t* flips = crop.flips;
  const std::int32_t* order = call.order;
  auto* y = reinterpret_cast<float*>(call.truth);
#pragma omp target teams distribute parallel for collapse(3) device(device) \
    is_device_ptr(masks, flips, order, y)
  for (Index n = 0; n < samples; ++n) {
    for (int p = 0; p < H; ++p) {
      for (int q = 0; q < W; ++q) {
        const Crop own{{}, random, pad, flip, zoom, flips};
        const int i = CropAxis(own, key, first, n, CropAxis::kDown, H, H).nearest_source(p),
                  j = CropAxis(own, key, first, n, CropAxis::kAcross, W, W).nearest_source(q);
        y[(n * H + p) * W + q] =
            i < 0 || i >= H || j < 0 || j >= W ? ignored : masks[(Index{order[n]} * H + i) * W + j];
      }
    }
  }
}

void jitter_colours(int device, const GatherCall& call, const Shape& image, float strength, float white,
                    float* row_sums) {
  const Index samples = call.samples, first = call.first, H = image.height, W = image.width,
              C = image.channels, step = call.stored.factor_count > 1 ? 2 : 0;
  const std::uint64_t key = ~call.key;
  const float* factors = call.stored.factors;
  float* x = call.x;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, factors, row_sums)
  for (Index row = 0; row < samples * H; ++row) {
    float sum = 0;
    for (Index j = 0; j < W; ++j) sum += grey_of(x + (row * W + j) * C, C, factors, step);
    row_sums[row] = sum;
  }
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, factors, row_sums)
  for (Index row = 0; row < samples * H; ++row) {
    const auto factor = [&](int which) {
      return 1 + strength * (2 * CropAxis::draw(key, first + row / H, which) - 1);
    };
    const float brightness = factor(0), contrast = factor(1), saturation = factor(2);
    float mean = 0;
    for (Index i = 0; i < H; ++i) mean += row_sums[row / H * H + i] / static_cast<float>(H * W);
    for (Index at = row * W * C; at < (row + 1) * W * C; at += C) {
      const float grey = grey_of(x + at, C, factors, step);
      for (Index c = 0; c < C; ++c) {
        const float centre = factors[c * step], scale = factors[c * step + 1],
                    tinted = grey + saturation * (x[at + c] / scale + centre - grey),
                    value = brightness * (mean + contrast * (tinted - mean));
        x[at + c] = ((white == 0 ? value : value < 0 ? 0 : value > white ? white : value) - centre) * scale;
      }
    }
  }
}

void mix_pairs(int device, Index samples, Index size, float share, const float* pairs, float* y) {
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(pairs, y)
  for (Index n = 0; n < samples; ++n) {
    for (Index i = 0; i < size; ++i)
      y[n * size + i] = share * pairs[2 * n * size + i] + (1 - share) * pairs[(2 * n + 1) * size + i];
  }
}

void spread_labels(int device, const TargetCall& call) {
  const Index samples = call.samples, C = call.classes, draws = call.draws;
  const float share = call.share, smoothing = call.smoothing, scale = call.scale, *weights = call.weights;
  const std::int32_t* labels = call.labels;
  float* targets = call.targets;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(labels, weights, targets)
  for (Index n = 0; n < samples; ++n) {
    for (Index c = 0; c < C; ++c) {
      const float mixed =
          (labels[n * draws] == c ? share : 0) + (labels[(n + 1) * draws - 1] == c ? 1 - share : 0);
      targets[n * C + c] = scale * weights[c] * ((1 - smoothing) * mixed + smoothing / static_cast<float>(C));
    }
  }
}

void combine(int device, Index count, float x_weight, const float* x, float y_weight, float* y) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < count; ++i) y[i] = x_weight * x[i] + y_weight * y[i];
}

void look_ahead(int device, Index count, float momentum, const float* g, float* v, float* x) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(g, v, x)
  for (Index i = 0; i < count; ++i) {
    v[i] = momentum * v[i] + g[i];
    x[i] = g[i] + momentum * v[i];
  }
}

void set_length(int device, Index count, float length, float* x, float* scratch) {
  constexpr Index kSums = kLengthScratch - 1;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, scratch)
  for (Index part = 0; part < kSums; ++part) {
    float sum = 0;
    for (Index i = part * count / kSums; i < (part + 1) * count / kSums; ++i) sum += x[i] * x[i];
    scratch[part] = sum;
  }
#pragma omp target teams distribute parallel for device(device) is_device_ptr(scratch)
  for (Index only = 0; only < 1; ++only) {
    float sum = 0;
    for (Index part = 0; part < kSums; ++part) sum += scratch[part];
    scratch[kSums] = length / (std::sqrt(sum) + 1e-7F);
  }
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, scratch)
  for (Index i = 0; i < count; ++i) x[i] *= scratch[kSums];
}

void add_identity(int device, Index side, float a, float b, const float* x, float c, float* y) {
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, y)
  for (Index i = 0; i < side; ++i) {
    for (Index j = 0; j < side; ++j)
      y[i * side + j] = (i == j ? a : 0) + b * x[i * side + j] + c * y[i * side + j];
  }
}

}  // namespace pragmanet
