// Kernels whose lanes add up one another's values.
#include <cmath>

#include "backend/tuned/gpu/kernels/packs.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {
namespace {

constexpr int kWarps = 8;
constexpr int kLanes = kWarps * kWarpSize;

}  // namespace

bool teams_are_whole(const Grid& grid) {
  bool whole = false;
#pragma omp target teams device(grid.device) num_teams(1) thread_limit(grid.threads(kLanes)) \
    map(tofrom : whole)
#pragma omp parallel
  if (omp_get_thread_num() == 0) whole = team_has(kLanes);
  return whole;
}

bool has_waves(const Grid& grid) {
  bool has = false;
#pragma omp target teams device(grid.device) num_teams(1) thread_limit(1) map(tofrom : has)
#pragma omp parallel
  has = kHasWaves;
  return has;
}

/// Many chunks come with few sums, so then each warp takes every eighth chunk of the same 32 sums.
void sum_chunks(const Grid& grid, const ProductJob& chunked, const Output& output) {
  const float *parts = static_cast<float*>(chunked.output.c), *bias = output.bias;
  void* c = output.c;
  const void* mask = output.mask;
  float* row_sums = output.row_sums;
  const bool narrow = output.narrow, add = output.add, relu = output.relu;
  const int chunks = chunked.chunks, pitch = chunked.chunk_pitch, columns = chunked.columns;
  const int in_c = chunked.rows * columns, count = in_c + (row_sums ? chunked.rows : 0);
  const int ways = chunks > 2 * kWarps ? kWarps : 1, width = kLanes / ways, tiles = ceil_div(count, width);
  float team[kLanes];
#pragma omp target teams device(grid.device) num_teams(grid.teams(tiles)) thread_limit(grid.threads(kLanes)) \
    is_device_ptr(parts, bias, c, mask, row_sums) TEAM_MEMORY(team)
#pragma omp parallel
  each_tile<kLanes>(tiles, [&](int tile) {
    each_lane<kLanes>([&](int lane) {
      const int i = tile * width + (lane & (width - 1));
      float sum = 0;
      if (i < count) {
#pragma unroll 8
        for (int chunk = lane / width; chunk < chunks; chunk += ways) sum += parts[chunk * pitch + i];
      }
      team[lane] = sum;
    });
#pragma omp barrier
    each_lane<kLanes>([&](int lane) {
      const int i = tile * width + lane;
      if (lane >= width || i >= count) return;
      void* const out = i < in_c ? c : row_sums;  // With row sums, c is in float32 too.
      const int at = i < in_c ? i : i - in_c;
      float sum = add ? load_one(out, narrow, at) : 0;
      for (int way = 0; way < ways; ++way) sum += team[way * width + lane];
      if (bias) sum += bias[i % columns];
      store<1>(out, narrow, at, (relu && sum < 0) || (mask && load_one(mask, narrow, at) <= 0) ? 0 : sum);
    });
#pragma omp barrier
  });
}

/// A warp for each sample.
void softmax_loss(const Grid& grid, int classes, int samples, Index batch, const float* x,
                  const std::int32_t* labels, float* y, float* losses, float* dx) {
  const int tiles = ceil_div(samples, kWarps);
  const auto divisor = static_cast<float>(batch);
#pragma omp target teams device(grid.device) num_teams(grid.teams(tiles)) thread_limit(grid.threads(kLanes)) \
    is_device_ptr(x, labels, y, losses, dx)
#pragma omp parallel
  each_tile<kLanes>(tiles, [&](int tile) {
    const auto each_score = [&](const auto& body) {  // body(lane, sample, class, position)
      each_lane<kLanes>([&](int lane) {
        const int n = tile * kWarps + lane / kWarpSize;
        for (int c = lane % kWarpSize; n < samples && c < classes; c += kWarpSize)
          body(lane, n, c, n * classes + c);
      });
    };
    PerLane<float, kLanes> top, sum;
    each_lane<kLanes>([&](int lane) {
      top[lane] = -INFINITY;
      sum[lane] = 0;
    });
    each_score([&](int lane, int, int, int at) { top[lane] = x[at] > top[lane] ? x[at] : top[lane]; });
    reduce_warps(top, [](float a, float b) { return a > b ? a : b; });
    each_score([&](int lane, int, int, int at) { sum[lane] += std::exp(x[at] - top[lane]); });
    reduce_warps(sum, [](float a, float b) { return a + b; });
    each_score([&](int lane, int n, int c, int at) {
      const float score = x[at] - top[lane], probability = std::exp(score) / sum[lane];
      const bool right = c == labels[n];
      y[at] = probability;
      if (right) losses[n] = std::log(sum[lane]) - score;
      if (dx) dx[at] = (probability - (right ? 1 : 0)) / divisor;
    });
  });
}

}  // namespace pragmanet::gpu
