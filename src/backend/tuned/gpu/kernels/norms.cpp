// Batch norm's four sweeps, LRN, and global response norm's last. Neighbouring threads take neighbouring
// channels.
#include "backend/tuned/gpu/kernels/packs.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {
namespace {

using loops::kFactor, loops::kMean, loops::kOffset, loops::kShift, loops::kSlope;
using Pass = loops::NormPass<float>;

template <int N>
LANE_INLINE Pack<float, N> passed(bool relu, Pack<float, N> output, Pack<float, N> gradient) {
  UNROLL for (int e = 0; e < N; ++e) gradient[e] = relu && output[e] <= 0 ? 0 : gradient[e];
  return gradient;
}

/// A chunk is every chunks-th row, so that a warp reads whole lines however few the channels. Without dy it
/// sums the values.
template <int N>
void sum_packs(const Grid& grid, const Pass& pass, const void* dy) {
  const unsigned C = pass.channels / N, threads = pass.chunks * C, count = pass.rows * C;
  const bool narrow = grid.narrow, relu = pass.relu;
  const void* x = pass.x;
  const Pack<float, N>* per_channel = packs<N>(pass.per_channel);
  Pack<float, N>* sums = packs<N>(pass.sums);
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(x, dy, per_channel, sums)
  for (unsigned thread = 0; thread < threads; ++thread) {
    const unsigned c = thread % C, chunk = thread / C;
    const Pack<float, N> centre = per_channel[kMean * C + c], factor = per_channel[kFactor * C + c],
                         shift = per_channel[kShift * C + c];
    Pack<float, N> sum = {}, moment = {};
    for (unsigned at = thread; at < count; at += threads) {
      const Pack<float, N> d = load<N>(x, narrow, at) - centre,
                           term = dy ? passed<N>(relu, d * factor + shift, load<N>(dy, narrow, at)) : d;
      sum += term;
      moment += term * d;
    }
    sums[2 * chunk * C + c] = sum;
    sums[(2 * chunk + 1) * C + c] = moment;
  }
}

/// Without dy it writes y, and with it dx.
template <int N>
void apply_packs(const Grid& grid, const Pass& pass, const void* dy, void* to) {
  const unsigned C = pass.channels / N, count = pass.rows * C;
  const bool narrow = grid.narrow, relu = pass.relu, add = pass.add;
  const void* x = pass.x;
  const Pack<float, N>* per_channel = packs<N>(pass.per_channel);
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(x, dy, per_channel, to)
  for (unsigned at = 0; at < count; ++at) {
    const unsigned c = at % C;
    const Pack<float, N> d = load<N>(x, narrow, at) - per_channel[kMean * C + c],
                         factor = per_channel[kFactor * C + c],
                         output = d * factor + per_channel[kShift * C + c];
    if (dy) {
      store<N>(to, narrow, at,
               (add ? load<N>(to, narrow, at) : Pack<float, N>{}) +
                   factor * (passed<N>(relu, output, load<N>(dy, narrow, at)) - per_channel[kOffset * C + c] -
                             d * per_channel[kSlope * C + c]));
    } else {
      store<N>(to, narrow, at, passed<N>(relu, output, output));
    }
  }
}

template <int N>
void response_packs(const Grid& grid, const loops::ResponsePass<float>& pass) {
  const unsigned C = pass.channels / N, P = pass.pixels, count = pass.samples * P * C;
  const bool narrow = grid.narrow, add = pass.add;
  const void *x = pass.x, *dy = pass.dy;
  const Pack<float, N>*w = packs<N>(pass.w), *b = packs<N>(pass.b), *responses = packs<N>(pass.responses),
                    *slopes = packs<N>(pass.slopes);
  void* out = pass.out;
#pragma omp target teams distribute parallel for device(grid.device) \
    is_device_ptr(x, dy, w, b, responses, slopes, out)
  for (unsigned at = 0; at < count; ++at) {
    const unsigned c = at % C, own = at / C / P * C + c;
    const Pack<float, N> value = load<N>(x, narrow, at), factor = 1 + w[c] * responses[own];
    store<N>(out, narrow, at,
             (add ? load<N>(out, narrow, at) : Pack<float, N>{}) +
                 (dy ? load<N>(dy, narrow, at) * factor + value * slopes[own] : value * factor + b[c]));
  }
}

}  // namespace

void apply_responses(const Grid& grid, const loops::ResponsePass<float>& pass) {
  with_widest_packs(pass.channels, [&]<int N>() { response_packs<N>(grid, pass); });
}

void norm_guess(const Grid& grid, const Pass& pass) {
  using loops::kGuessedRows;
  const Index C = pass.channels, rows = pass.rows;
  const bool narrow = grid.narrow;
  const void* x = pass.x;
  float* means = pass.per_channel + kMean * C;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(x, means)
  for (Index c = 0; c < C; ++c) {
    float sum = 0;
    for (Index i = 0; i < kGuessedRows; ++i)
      sum += load_one(x, narrow, (2 * i + 1) * rows / (2 * kGuessedRows) * C + c);
    means[c] = sum / kGuessedRows;
  }
}

void norm_sums(const Grid& grid, const Pass& pass, bool backward) {
  with_widest_packs(pass.channels, [&]<int N>() { sum_packs<N>(grid, pass, backward ? pass.dy : nullptr); });
}

void norm_apply(const Grid& grid, const Pass& pass, bool backward) {
  with_widest_packs(pass.channels, [&]<int N>() {
    apply_packs<N>(grid, pass, backward ? pass.dy : nullptr, backward ? pass.dx : pass.y);
  });
}

void lrn_forward(const Grid& grid, const Lrn& op, Index samples, const void* x, void* y, float* inverses) {
  const unsigned count = samples * op.input.size();
  const int C = op.input.channels, reach = op.size / 2;
  const float alpha = op.alpha / op.size, k = op.k;
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(x, y, inverses)
  for (unsigned at = 0; at < count; ++at) {
    const int c = at % C;
    float sum = 0;
    for (int near = -lesser(reach, c); near <= lesser(reach, C - 1 - c); ++near)
      sum += load_one(x, narrow, at + near) * load_one(x, narrow, at + near);
    const float inverse = 1 / (k + alpha * sum);
    store<1>(y, narrow, at, load_one(x, narrow, at) * std::sqrt(inverse * std::sqrt(inverse)));
    inverses[at] = inverse;
  }
}

void lrn_backward(const Grid& grid, const Lrn& op, Index samples, const void* x, const void* y,
                  const float* inverses, const void* dy, void* dx, bool add) {
  const unsigned count = samples * op.input.size();
  const int C = op.input.channels, reach = op.size / 2;
  const float factor = 2 * op.alpha * op.beta / op.size;
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(x, y, inverses, dy, dx)
  for (unsigned at = 0; at < count; ++at) {
    const int c = at % C;
    float sum = 0;
    for (int near = -lesser(reach, c); near <= lesser(reach, C - 1 - c); ++near)
      sum += load_one(dy, narrow, at + near) * load_one(y, narrow, at + near) * inverses[at + near];
    store<1>(dx, narrow, at,
             (add ? load_one(dx, narrow, at) : 0) +
                 load_one(dy, narrow, at) * std::sqrt(inverses[at] * std::sqrt(inverses[at])) -
                 factor * load_one(x, narrow, at) * sum);
  }
}

}  // namespace pragmanet::gpu
