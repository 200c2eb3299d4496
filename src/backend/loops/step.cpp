// The loops of the kernels round a network, and of the update.
#include <cmath>

#include "backend/loops/backend.hpp"

namespace pragmanet::loops {

namespace {

void gather_batch(int device, const GatherCall& batch) {
  const StoredSamples& stored = batch.stored;
  const void* values = stored.values;
  const std::int32_t *all_truth = stored.truth, *order = batch.order;
  const float* factors = stored.factors;
  const Element element = stored.element;
  const bool logarithm = stored.logarithm;
  const Index samples = batch.samples, size = stored.shape.size(), truth_size = stored.truth_size,
              channels = stored.factor_count;
  float* x = batch.x;
  std::int32_t* truth = batch.truth;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(values, all_truth, order, factors, x, truth)
  for (Index n = 0; n < samples; ++n) {
    for (Index i = 0; i < size; ++i) {
      const float value = value_at(values, element, order[n] * size + i);
      const float* factor = channels > 1 ? factors + 2 * (i % channels) : factors;
      x[n * size + i] = ((logarithm ? std::log(1 + value) : value) - factor[0]) * factor[1];
      for (Index k = i; k < truth_size; k += size)
        truth[n * truth_size + k] = all_truth[order[n] * truth_size + k];
    }
  }
}

void gather_crops(int device, const GatherCall& batch, const Crop& crop) {
  const StoredSamples& stored = batch.stored;
  const std::uint64_t key = batch.key;
  const Index first = batch.first;
  const void* values = stored.values;
  const std::int32_t *all_truth = stored.truth, *order = batch.order;
  const float* factors = stored.factors;
  const Element element = stored.element;
  const bool logarithm = stored.logarithm, random = crop.random, flip = crop.flip,
             per_channel = stored.factor_count > 1;
  const Index samples = batch.samples, truth_size = stored.truth_size, C = stored.shape.channels;
  const int H = stored.shape.height, W = stored.shape.width, P = crop.shape.height, Q = crop.shape.width,
            pad = crop.pad;
  const float zoom = crop.zoom;
  const std::uint8_t* flips = crop.flips;
  float* x = batch.x;
  std::int32_t* truth = batch.truth;
#pragma omp target teams distribute parallel for collapse(3) device(device) \
    is_device_ptr(values, all_truth, order, factors, flips, x, truth)
  for (Index n = 0; n < samples; ++n) {
    for (int p = 0; p < P; ++p) {
      for (int q = 0; q < Q; ++q) {
        const Crop own{{}, random, pad, flip, zoom, flips};
        const float row = CropAxis(own, key, first, n, CropAxis::kDown, P, H).source(p),
                    column = CropAxis(own, key, first, n, CropAxis::kAcross, Q, W).source(q);
        const int top = static_cast<int>(std::floor(row)), left = static_cast<int>(std::floor(column));
        for (Index c = 0; c < C; ++c) {
          float value = 0;
          for (int i = top; i < row + 1; ++i) {
            for (int j = left; j < column + 1; ++j) {
              if (i < 0 || i >= H || j < 0 || j >= W) continue;
              value += (1 - std::abs(row - i)) * (1 - std::abs(column - j)) *
                       value_at(values, element, ((Index{order[n]} * H + i) * W + j) * C + c);
            }
          }
          const float* factor = per_channel ? factors + 2 * c : factors;
          x[((n * P + p) * Q + q) * C + c] =
              ((logarithm ? std::log(1 + value) : value) - factor[0]) * factor[1];
        }
        for (Index k = 0; p + q == 0 && k < truth_size; ++k)
          truth[n * truth_size + k] = all_truth[order[n] * truth_size + k];
      }
    }
  }
}

}  // namespace

void gather(int device, const GatherCall& call) {
  call.crop ? gather_crops(device, call, *call.crop) : gather_batch(device, call);
}

void sum_losses(int device, const LossCall& call) {
  const float* losses = call.losses;
  double* sums = call.sums;
  const Index samples = call.samples;
  const bool add = call.add;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(losses, sums)
  for (Index i = 0; i < kLossSums; ++i) {
    double sum = add ? sums[i] : 0;
    for (Index n = i; n < samples; n += kLossSums) sum += losses[n];
    sums[i] = sum;
  }
}

void sum_parts(int device, const ReduceCall& call) {
  const float* parts = call.parts;
  float* total = call.total;
  const Index part_count = call.part_count, count = call.count;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(parts, total)
  for (Index i = 0; i < count; ++i) {
    float sum = 0;
    for (Index part = 0; part < part_count; ++part) sum += parts[part * count + i];
    total[i] = sum;
  }
}

template <class T>
void update(int device, Method method, const UpdateFactors<T>& factors, Range elements, const T* g, T* v,
            T* s, T* w) {
  const T rate = factors.rate, clip = factors.clip, decay = factors.decay, shrink = factors.shrink;
  const T old_v = factors.old_velocity, new_v = factors.new_velocity, old_s = factors.old_square,
          new_s = factors.new_square;
  const T root = factors.root, epsilon = factors.epsilon;
  const Index first = elements.begin, end = elements.end;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(g, v, s, w)
  for (Index i = first; i < end; ++i) {
    UpdateFactors<T>{rate, clip, decay, shrink, old_v, new_v, old_s, new_s, root, epsilon}.apply(method, i, g,
                                                                                                 v, s, w);
  }
}

template decltype(update<float>) update<float>;
template decltype(update<double>) update<double>;

}  // namespace pragmanet::loops

void pragmanet::fill_zeros(int device, float* values, Index count) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(values)
  for (Index i = 0; i < count; ++i) values[i] = 0;
}
