// Batch norm's four sweeps, a row of channels at a time.
#include <algorithm>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/parallel.hpp"

namespace pragmanet::cpu {
namespace {

using Pass = loops::NormPass<float>;

constexpr Index kMostNormChunks = 256, kFewestNormRows = 64;

struct ChannelTerms {
  explicit ChannelTerms(const Pass& pass)
      : mean(pass.per_channel + loops::kMean * pass.channels),
        factor(pass.per_channel + loops::kFactor * pass.channels),
        shift(pass.per_channel + loops::kShift * pass.channels),
        offset(pass.per_channel + loops::kOffset * pass.channels),
        slope(pass.per_channel + loops::kSlope * pass.channels),
        floor(pass.relu ? 0 : std::numeric_limits<float>::quiet_NaN()) {}

  float output(Index c, float x) const { return (x - mean[c]) * factor[c] + shift[c]; }
  float passed(Index c, float x, float dy) const { return output(c, x) <= floor ? 0 : dy; }

  const float *mean, *factor, *shift, *offset, *slope;
  float floor;  ///< Nothing is below NaN, so that stands for no ReLU.
};

/// add_row(where it starts, the chunk's first sums, its second)
template <class AddRow>
void sum_chunks(const Pass& pass, const AddRow& add_row) {
  for_each_piece(pass.chunks, [&](Index chunk, int) {
    float* sums = pass.sums + 2 * chunk * pass.channels;
    std::fill_n(sums, 2 * pass.channels, 0.0F);
    const Range rows = Range{0, pass.rows}.part(chunk, pass.chunks);
    for (Index row = rows.begin; row < rows.end; ++row)
      add_row(row * pass.channels, sums, sums + pass.channels);
  });
}

template <class Body>
void for_each_row(const Pass& pass, const Body& body) {
  for_each_range(pass.rows, pass.channels, [&](Range rows) {
    for (Index row = rows.begin; row < rows.end; ++row) body(row * pass.channels);
  });
}

void sum_values(const Pass& pass) {
  sum_chunks(pass, [pass](Index at, float* sums, float* squares) {
    const float *x = pass.x, *guess = ChannelTerms(pass).mean;
#pragma omp simd
    for (Index c = 0; c < pass.channels; ++c) {
      const float d = x[at + c] - guess[c];
      sums[c] += d;
      squares[c] += d * d;
    }
  });
}

void normalise(const Pass& pass) {
  for_each_row(pass, [&](Index at) {
    const ChannelTerms per_channel(pass);
    const float* x = pass.x + at;
    float* y = pass.y + at;
#pragma omp simd
    for (Index c = 0; c < pass.channels; ++c) {
      const float value = per_channel.output(c, x[c]);
      y[c] = value < per_channel.floor ? 0 : value;
    }
  });
}

void sum_gradients(const Pass& pass) {
  sum_chunks(pass, [&](Index at, float* sums, float* moments) {
    const ChannelTerms per_channel(pass);
    const float *x = pass.x + at, *dy = pass.dy + at;
#pragma omp simd
    for (Index c = 0; c < pass.channels; ++c) {
      const float passed = per_channel.passed(c, x[c], dy[c]);
      sums[c] += passed;
      moments[c] += passed * (x[c] - per_channel.mean[c]);
    }
  });
}

void data_gradient(const Pass& pass) {
  for_each_row(pass, [&](Index at) {
    const ChannelTerms per_channel(pass);
    const float *x = pass.x + at, *dy = pass.dy + at;
    float* dx = pass.dx + at;
    const auto gradient = [&](Index c) {
      return per_channel.factor[c] * (per_channel.passed(c, x[c], dy[c]) - per_channel.offset[c] -
                                      (x[c] - per_channel.mean[c]) * per_channel.slope[c]);
    };
    write_or_add(pass.add, pass.channels, dx, gradient);
  });
}

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles&, const BatchNorm& op, const Request& request) {
  const auto chunks = [pixels = op.input.pixels()](Index samples) {
    return std::min(kMostNormChunks, ceil_div(samples * pixels, kFewestNormRows));
  };
  return std::make_unique<loops::BatchNormKernel<float>>(
      host_device().id, op, request,
      loops::NormSweeps<float>{chunks, sum_values, normalise, sum_gradients, data_gradient});
}

}  // namespace pragmanet::cpu
