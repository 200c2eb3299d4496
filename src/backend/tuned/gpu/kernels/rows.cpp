// Kernels that measure a row of numbers, and then scale it: softmax, and the norms of one sample.
#include <cmath>

#include "backend/tuned/gpu/kernels/packs.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {
namespace {

constexpr int kWarps = 8;
constexpr int kLanes = kWarps * kWarpSize;

/// body(lane, row, i) for each of a tile's rows, which have a warp each.
template <class Body>
LANE_INLINE void each_element(int tile, int rows, int length, const Body& body) {
  each_lane<kLanes>([&](int lane) {
    const int row = tile * kWarps + lane / kWarpSize;
    for (int i = lane % kWarpSize; row < rows && i < length; i += kWarpSize) {
      [[clang::always_inline]] body(lane, row, i);
    }
  });
}

/// Leaves every lane with the sum of term(lane, row, i) over its row.
template <class Term>
LANE_INLINE void sum_rows(int tile, int rows, int length, PerLane<float, kLanes>& sums, const Term& term) {
  each_lane<kLanes>([&](int lane) { sums[lane] = 0; });
  each_element(tile, rows, length,
               [&](int lane, int row, int i) { [[clang::always_inline]] sums[lane] += term(lane, row, i); });
  reduce_warps(sums, [](float a, float b) { return a + b; });
}

/// Element i of each set of a group norm, which is P pixels of K channels.
struct Sets {
  const void *x, *dy;
  const float* w;
  bool narrow;
  int P, G, C, K;

  LANE_INLINE int channel(int set, int i) const { return G == 1 && P == 1 ? i : set % G * K + i % K; }
  LANE_INLINE int place(int set, int i) const {
    return G == 1 ? set * P * C + i : (set / G * P + i / K) * C + channel(set, i);
  }
  LANE_INLINE float value(int set, int i) const { return load_one(x, narrow, place(set, i)); }
  LANE_INLINE float weight(int set, int i) const { return w ? w[channel(set, i)] : 1; }
  LANE_INLINE float scaled_gradient(int set, int i) const {
    return load_one(dy, narrow, place(set, i)) * weight(set, i);
  }
  LANE_INLINE float normalised(const float* moments, int set, int i) const {
    return (value(set, i) - moments[Index{2} * set]) * moments[Index{2} * set + 1];
  }
};

}  // namespace

void softmax_rows(const Grid& grid, int rows, int C, const void* in, const void* dy, void* out, bool add) {
  const int tiles = ceil_div(rows, kWarps);
  const bool narrow = grid.narrow;
#pragma omp target teams device(grid.device) num_teams(grid.teams(tiles)) thread_limit(grid.threads(kLanes)) \
    is_device_ptr(in, dy, out)
#pragma omp parallel
  each_tile<kLanes>(tiles, [&](int tile) {
    const auto at = [&](const void* values, int row, int c)
                        __attribute__((always_inline)) { return load_one(values, narrow, row * C + c); };
    PerLane<float, kLanes> top, sum;
    each_lane<kLanes>([&](int lane) { top[lane] = -INFINITY; });
    each_element(tile, rows, dy ? 0 : C, [&](int lane, int row, int c) {
      top[lane] = at(in, row, c) > top[lane] ? at(in, row, c) : top[lane];
    });
    reduce_warps(top, [](float a, float b) { return a > b ? a : b; });
    sum_rows(tile, rows, C, sum, [&](int lane, int row, int c) {
      return dy ? at(dy, row, c) * at(in, row, c) : std::exp(at(in, row, c) - top[lane]);
    });
    each_element(tile, rows, C, [&](int lane, int row, int c) {
      const float value = at(in, row, c), result = dy ? value * (at(dy, row, c) - sum[lane])
                                                      : std::exp(value - top[lane]) / sum[lane];
      store<1>(out, narrow, row * C + c, (add ? at(out, row, c) : 0) + result);
    });
  });
}

void group_norm_sets(const Grid& grid, const GroupNorm& op, Index samples, const void* x, const float* w,
                     const float* b, float* moments, const void* dy, void* out, bool add) {
  const int sets = samples * op.sets(), P = op.pixels(), G = op.groups, C = op.input.channels, K = C / G,
            length = P * K, tiles = ceil_div(sets, kWarps);
  const float epsilon = op.epsilon;
  const bool narrow = grid.narrow;
#pragma omp target teams device(grid.device) num_teams(grid.teams(tiles)) thread_limit(grid.threads(kLanes)) \
    is_device_ptr(x, w, b, moments, dy, out)
#pragma omp parallel
  each_tile<kLanes>(tiles, [&](int tile) {
    const Sets in{x, dy, w, narrow, P, G, C, K};
    PerLane<float, kLanes> first, second;
    if (!dy) {
      sum_rows(tile, sets, length, first, [=](int, int set, int i) { return in.value(set, i); });
      each_lane<kLanes>([&](int lane) { first[lane] /= length; });
      sum_rows(tile, sets, length, second, [in, &first](int lane, int set, int i) {
        const float centred = in.value(set, i) - first[lane];
        return centred * centred;
      });
      each_element(tile, sets, length, [=, &first, &second](int lane, int set, int i) {
        const float inverse = 1 / std::sqrt(second[lane] / length + epsilon);
        if (i == 0) moments[Index{2} * set] = first[lane], moments[Index{2} * set + 1] = inverse;
        store<1>(
            out, narrow, in.place(set, i),
            (in.value(set, i) - first[lane]) * inverse * in.weight(set, i) + (b ? b[in.channel(set, i)] : 0));
      });
      return;
    }
    sum_rows(tile, sets, length, first, [=](int, int set, int i) { return in.scaled_gradient(set, i); });
    sum_rows(tile, sets, length, second, [=](int, int set, int i) {
      return in.scaled_gradient(set, i) * in.normalised(moments, set, i);
    });
    each_element(tile, sets, length, [=, &first, &second](int lane, int set, int i) {
      const float shared = (first[lane] + in.normalised(moments, set, i) * second[lane]) / length;
      store<1>(out, narrow, in.place(set, i),
               (add ? load_one(out, narrow, in.place(set, i)) : 0) +
                   moments[2 * set + 1] * (in.scaled_gradient(set, i) - shared));
    });
  });
}

/// A chunk is every chunks-th pixel, so that a warp reads whole lines however few the channels.
void group_norm_chunks(const Grid& grid, const GroupNorm& op, Index samples, int chunks, const void* x,
                       const float* moments, const void* dy, float* sums) {
  const unsigned rows = samples * op.input.pixels(), P = op.pixels(), G = op.groups, C = op.input.channels,
                 threads = chunks * C;
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(x, moments, dy, sums)
  for (unsigned thread = 0; thread < threads; ++thread) {
    const unsigned c = thread % C, chunk = thread / C, group = c / (C / G);
    float sum = 0, moment = 0;
    for (unsigned row = chunk; row < rows; row += chunks) {
      const float *own = moments + Index{2} * (row / P * G + group),
                  gradient = load_one(dy, narrow, row * C + c);
      sum += gradient;
      moment += gradient * (load_one(x, narrow, row * C + c) - own[0]) * own[1];
    }
    sums[2 * chunk * C + c] = moment;
    sums[(2 * chunk + 1) * C + c] = sum;
  }
}

void respond(const Grid& grid, const loops::ResponsePass<float>& pass) {
  const int N = pass.samples, C = pass.channels, tiles = ceil_div(N, kWarps);
  const bool forward = !pass.dy;
  const float *w = pass.w, *squares = pass.squares, *moments = pass.moments, epsilon = pass.epsilon;
  float *responses = pass.responses, *slopes = pass.slopes;
#pragma omp target teams device(grid.device) num_teams(grid.teams(tiles)) thread_limit(grid.threads(kLanes)) \
    is_device_ptr(w, squares, moments, responses, slopes)
#pragma omp parallel
  each_tile<kLanes>(tiles, [&](int tile) {
    PerLane<float, kLanes> lengths, gradients;
    sum_rows(tile, N, C, lengths, [=](int, int n, int c) { return std::sqrt(squares[n * C + c]); });
    sum_rows(tile, N, forward ? 0 : C, gradients,
             [=](int, int n, int c) { return w[c] * moments[n * C + c] * responses[n * C + c]; });
    each_element(tile, N, C, [=, &lengths, &gradients](int lane, int n, int c) {
      const int at = n * C + c;
      const float divisor = lengths[lane] / C + epsilon;
      if (forward) responses[at] = std::sqrt(squares[at]) / divisor;
      if (!forward)
        slopes[at] = loops::response_slope(squares[at], divisor, w[c], moments[at], gradients[lane] / C);
    });
  });
}

void mask_losses(const Grid& grid, const SegmentationLoss& op, Index samples, int chunks, const float* x,
                 const float* masks, float* y, float* surprises, MaskSums<double>* sums,
                 MaskSums<float>* totals, float* losses) {
  const Index P = op.input.pixels(), C = op.input.channels;
  const float ignored = op.ignored, cross_entropy = op.cross_entropy, dice = op.dice;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(x, masks, y, surprises)
  for (Index p = 0; p < samples * P; ++p) surprises[p] = pixel_softmax(C, x + p * C, masks[p], y + p * C);
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(masks, y, surprises, sums)
  for (Index i = 0; i < samples * chunks * C; ++i) {
    const Index chunk = i / C % chunks, begin = chunk * P / chunks, first = i / C / chunks * P + begin;
    sums[i] = sum_class(i % C, C, (chunk + 1) * P / chunks - begin, y + first * C, masks + first, ignored,
                        surprises + first);
  }
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(sums, totals)
  for (Index i = 0; i < samples * C; ++i) {
    double overlap = 0, predicted = 0, pixels = 0, surprise = 0;
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      const MaskSums<double> part = sums[(i / C * chunks + chunk) * C + i % C];
      overlap += part.overlap, predicted += part.predicted, pixels += part.pixels, surprise += part.surprise;
    }
    totals[i] = {float(overlap), float(predicted), float(pixels), float(surprise)};
  }
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(totals, losses)
  for (Index n = 0; n < samples; ++n) losses[n] = mask_loss(C, cross_entropy, dice, totals + n * C);
}

}  // namespace pragmanet::gpu
