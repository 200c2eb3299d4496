// A first layer of few channels. Moving its output is the cost, so these kernels read the image straight
// from the cache, and lay their lanes along the filters. They compute in fp32 at every precision.
#include <algorithm>

#include "backend/tuned/gpu/kernels/epilogue.hpp"
#include "backend/tuned/gpu/kernels/panel.hpp"

namespace pragmanet::gpu {
namespace {

constexpr int kThinWarps = 8;
constexpr int kThinLanes = kThinWarps * kWarpSize;
constexpr Index kMostTeams = 1024;  // Each stages the weights once.
constexpr int kTapGroup = 9;

template <class T>
LANE_INLINE float element(const T* x, Place pixel, Place tap) {
  return meet(pixel, tap) ? static_cast<float>(x[pixel.offset + tap.offset]) : 0;
}

/// A lane computes a block of 4 pixels by 4 filters.
template <class T>
void forward_of(const Grid& grid, const ProductJob& job) {
  const auto* x = static_cast<const T*>(job.a);
  const float *w = static_cast<const float*>(job.b), *bias = job.output.bias;
  void* y = job.output.c;
  Argmax* argmaxes = job.output.argmaxes;
  const Mapping* mapping = job.mapping;
  const bool relu = job.output.relu;
  const int pixels = job.rows, filters = job.columns, taps = job.depth, quads = ceil_div(filters, 4);
  const int tiles = ceil_div(ceil_div(pixels, 4) * quads, kThinLanes);
  Quad weights[kThinWeights / 4];  // [taps][quads]
#pragma omp target teams device(grid.device) num_teams(grid.teams(std::min<Index>(tiles, kMostTeams))) \
    thread_limit(grid.threads(kThinLanes)) is_device_ptr(x, w, bias, y, argmaxes, mapping)             \
    TEAM_MEMORY(weights)
#pragma omp parallel
  {
    each_lane<kThinLanes>([&](int lane) {
      for (int i = lane; i < taps * quads * 4; i += kThinLanes) {
        const int tap = i / (4 * quads), f = i % (4 * quads);
        reinterpret_cast<float*>(weights)[i] = f < filters ? w[f * taps + tap] : 0;
      }
    });
#pragma omp barrier
    const Axis pixel_axis = mapping->a.lines, tap_axis = mapping->a.depth, c_rows = mapping->c_rows;
    each_tile<kThinLanes>(tiles, [&](int tile) {
      each_lane<kThinLanes>([&](int lane) {
        const int row = (tile * kThinLanes + lane) / quads * 4, quad = (tile * kThinLanes + lane) % quads;
        Place places[4];
        UNROLL for (int i = 0; i < 4; ++i) places[i] = as_line(mapping->place(pixel_axis, row + i, pixels));
        Block sums = {};
#pragma unroll 3
        for (int k = 0; k < taps; ++k) {
          const Place tap = as_depth(mapping->place(tap_axis, k, taps));
          const Quad weight = weights[k * quads + quad];
          UNROLL for (int i = 0; i < 4; ++i) {
            const float value = element(x, places[i], tap);
            UNROLL for (int j = 0; j < 4; ++j) sums.at[i][j] += value * weight[j];
          }
        }
        write_block({y, std::is_same_v<T, Bf16>, false, bias, relu, argmaxes}, *mapping, c_rows, sums, row,
                    pixels, {4 * quad, filters});
      });
    });
  }
}

/// A tile is a chunk of the pixels, 32 filters and kTapGroup taps. Its warps take turns at the pixels. Behind
/// pooling only the argmaxes are visited, and the gradient before pooling is never written.
template <class T>
void weight_gradient_of(const Grid& grid, const ProductJob& job, const T* relu_output) {
  const T *dy = static_cast<const T*>(job.a), *x = static_cast<const T*>(job.b);
  const Argmax* argmaxes = job.argmaxes;
  float *dw = static_cast<float*>(job.output.c), *db = job.output.row_sums;
  const Mapping* mapping = job.mapping;
  const int filters = job.rows, taps = job.columns, pixels = job.depth, pitch = job.chunk_pitch;
  const int chunk_pixels = ceil_div(pixels, job.chunks), down = ceil_div(filters, kWarpSize);
  const int across = ceil_div(taps, kTapGroup), tiles = job.chunks * down * across;
  float team[kTapGroup + 1][kThinWarps][kWarpSize];  // The last sums are the bias's.
#pragma omp target teams device(grid.device) num_teams(grid.teams(tiles))                               \
    thread_limit(grid.threads(kThinLanes)) is_device_ptr(dy, x, dw, db, mapping, relu_output, argmaxes) \
    TEAM_MEMORY(team)
#pragma omp parallel
  each_tile<kThinLanes>(tiles, [&](int tile) {
    const int chunk = tile / (down * across), first_tap = tile % across * kTapGroup;
    const int first_filter = tile / across % down * kWarpSize,
              end = lesser(pixels, (chunk + 1) * chunk_pixels);
    const Axis pixel_axis = mapping->a.lines, tap_axis = mapping->a.depth;
    each_lane<kThinLanes>([&](int lane) {
      const int f = lesser(first_filter + lane % kWarpSize, filters - 1);
      Place places[kTapGroup];
      UNROLL for (int k = 0; k < kTapGroup; ++k) places[k] =
          as_depth(mapping->place(tap_axis, first_tap + k, taps));
      float sums[kTapGroup + 1] = {};
#pragma unroll 2
      for (int p = chunk * chunk_pixels + lane / kWarpSize; p < end; p += kThinWarps) {
        const int at = p * filters + f, argmax = argmaxes ? argmaxes[at] : 0;
        const bool passes = argmax != kNoArgmax && !(relu_output && relu_output[at] <= 0);
        const float arriving = dy[at], gradient = passes ? arriving : 0;
        const int row = argmaxes ? 4 * p + argmax % 4 : p;
        const Place pixel = as_line(mapping->place(pixel_axis, row, row + 1));
        UNROLL for (int k = 0; k < kTapGroup; ++k) sums[k] += gradient * element(x, pixel, places[k]);
        sums[kTapGroup] += gradient;
      }
      UNROLL for (int k = 0; k <= kTapGroup; ++k) team[k][lane / kWarpSize][lane % kWarpSize] = sums[k];
    });
#pragma omp barrier
    each_lane<kThinLanes>([&](int lane) {
      const int f = first_filter + lane % kWarpSize;
      for (int k = lane / kWarpSize; k <= kTapGroup && f < filters; k += kThinWarps) {
        float sum = 0;
        UNROLL for (int warp = 0; warp < kThinWarps; ++warp) sum += team[k][warp][lane % kWarpSize];
        if (k == kTapGroup && first_tap == 0 && db) db[chunk * pitch + f] = sum;
        if (k < kTapGroup && first_tap + k < taps) dw[chunk * pitch + f * taps + first_tap + k] = sum;
      }
    });
#pragma omp barrier
  });
}

}  // namespace

void thin_forward(const Grid& grid, const ProductJob& job) {
  grid.narrow ? forward_of<Bf16>(grid, job) : forward_of<float>(grid, job);
}

void thin_weight_gradient(const Grid& grid, const ProductJob& job, const void* relu_output) {
  grid.narrow ? weight_gradient_of(grid, job, static_cast<const Bf16*>(relu_output))
              : weight_gradient_of(grid, job, static_cast<const float*>(relu_output));
}

}  // namespace pragmanet::gpu
