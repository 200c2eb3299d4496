// Local response normalisation, a pixel at a time. The backward pass computes the powers again, which costs
// less than storing them.
#include <omp.h>

#include <algorithm>
#include <cmath>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/parallel.hpp"
#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {
namespace {

class LrnKernel final : public OpKernel<Lrn, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override {
    return {.workspace_bytes = workspace_.bytes(), .backward_reads_outputs = false};
  }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    for_each_pixel(call, [&](Index at, const Rows& rows) {
#pragma omp simd
      for (Index c = 0; c < channels_; ++c) t.y[at + c] = t.x[at + c] * rows.power[c];
    });
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const auto factor = static_cast<float>(2 * op_.alpha * op_.beta / op_.size);
    for_each_pixel(call, [&](Index at, const Rows& rows) {
      const float *x = t.x + at, *dy = t.dy + at;
      float* dx = t.dx + at;
#pragma omp simd
      for (Index c = 0; c < channels_; ++c) rows.terms[c] = dy[c] * x[c] * rows.power[c] / rows.base[c];
      sum_neighbours(rows);
      if (!add_) std::fill_n(dx, channels_, 0.0F);
#pragma omp simd
      for (Index c = 0; c < channels_; ++c) dx[c] += dy[c] * rows.power[c] - factor * x[c] * rows.sums[c];
    });
  }

 private:
  /// A thread's scratch, each of one pixel. `terms` lies between zeros.
  struct Rows {
    float *base, *power, *sums, *terms;
  };

  void sum_neighbours(const Rows& rows) const {
    std::fill_n(rows.sums, channels_, 0.0F);
    for (Index shift = -reach_; shift <= reach_; ++shift)
      add_scaled(channels_, 1, rows.terms + shift, rows.sums);
  }

  void raise(const float* x, const Rows& rows) const {
    const auto alpha = static_cast<float>(op_.alpha / op_.size), k = static_cast<float>(op_.k);
#pragma omp simd
    for (Index c = 0; c < channels_; ++c) rows.terms[c] = x[c] * x[c];
    sum_neighbours(rows);
#pragma omp simd
    for (Index c = 0; c < channels_; ++c) {
      const float base = rows.base[c] = k + alpha * rows.sums[c];
      rows.power[c] = 1 / std::sqrt(base * std::sqrt(base));
    }
  }

  /// body(where the pixel starts, rows), with its bases and powers ready.
  template <class Body>
  void for_each_pixel(const Call& call, const Body& body) const {
    for_each_range(engine_, call.samples * op_.input.pixels(), channels_, [&](Range mine) {
      float* const scratch = scratch_.of(omp_get_thread_num(), call.workspace);
      std::fill_n(scratch + 3 * channels_, channels_ + 2 * reach_, 0.0F);
      const Rows rows{scratch, scratch + channels_, scratch + 2 * channels_,
                      scratch + 3 * channels_ + reach_};
      for (Index at = mine.begin * channels_; at < mine.end * channels_; at += channels_) {
        raise(Tensors<float>(call).x + at, rows);
        body(at, rows);
      }
    });
  }

  Index channels_ = op_.input.channels;
  Index reach_ = std::min(op_.size / 2, channels_ - 1);  // To either side.
  Arena workspace_;
  PerThread<float> scratch_{workspace_, 4 * channels_ + 2 * reach_};
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Lrn& op, const Request& request) {
  return op.beta == 0.75 ? std::make_unique<LrnKernel>(tiles, op, request) : nullptr;
}

}  // namespace pragmanet::cpu
