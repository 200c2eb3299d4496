// Layer norm takes a pixel through all its sweeps while that is in the cache. Group norm does so with a
// sample.
#include <cmath>

#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

/// Its state is a mean and one over a deviation for each set. In the backward pass each chunk of the batch
/// has sums [2][channels] of its own: of dy times the normalised input, and of dy.
class SetNormKernel : public OpKernel<GroupNorm, const Tiles&> {
 public:
  SetNormKernel(const Tiles& tiles, const GroupNorm& op, const Request& request)
      : OpKernel(tiles, op, request),
        sums_(workspace_.reserve<float>(2 * chunks_for(request.slice) * channels_)) {}

  Needs needs() const override {
    Needs needs = op_.needs().with_state(bytes_of<float>(2 * request_.slice * op_.sets()));
    needs.workspace_bytes = workspace_.bytes();
    return needs;
  }

  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const float* sums = sums_of(call, 0);
    sum_chunks(engine_, sums, chunks_for(call.samples), 2 * channels_, channels_, t.dw, !call.first_slice);
    if (t.db)
      sum_chunks(engine_, sums + channels_, chunks_for(call.samples), 2 * channels_, channels_, t.db,
                 !call.first_slice);
  }

 protected:
  float* sums_of(const Call& call, Index chunk) const {
    return array_at<float>(call.workspace, sums_) + 2 * chunk * channels_;
  }
  Index blocks(Index samples) const { return samples * op_.input.pixels() / op_.pixels(); }
  Index chunks_for(Index samples) const {
    return op_.per_pixel ? chunks_within(blocks(samples) / 32) : samples;
  }
  const float* scale(const Call& call) const { return op_.weight ? Tensors<float>(call).w : ones_.data(); }
  const float* shift(const Call& call) const { return op_.bias ? Tensors<float>(call).b : zeros_.data(); }

  Index channels_ = op_.input.channels;
  std::vector<float> ones_ = std::vector(channels_, 1.0F), zeros_ = std::vector(channels_, 0.0F);
  Arena workspace_;
  Index sums_;
};

class LayerNormKernel final : public SetNormKernel {
 public:
  using SetNormKernel::SetNormKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    const float *w = scale(call), *b = shift(call);
    for_each_range(engine_, blocks(call.samples), channels_, [&, C = channels_](Range rows) {
      for (Index row = rows.begin; row < rows.end; ++row) {
        const float* x = t.x + row * C;
        const float mean = sum_of(C, [=](Index c) { return x[c]; }) / C,
                    variance = sum_of(C, [=](Index c) { return (x[c] - mean) * (x[c] - mean); }) / C,
                    inverse = 1 / std::sqrt(variance + static_cast<float>(op_.epsilon));
        store(array_at<float>(call.state, 0) + 2 * row, std::array{mean, inverse});
        write_or_add(false, C, t.y + row * C, [=](Index c) { return (x[c] - mean) * inverse * w[c] + b[c]; });
      }
    });
  }

  void weight_gradient(const Call& call) override {
    const Index chunks = chunks_for(call.samples);
    for_each_piece(chunks, [&](Index chunk, int) {
      vectorised(engine_, [&, C = channels_, sums = sums_of(call, chunk)] {
        const Range rows = Range{0, blocks(call.samples)}.part(chunk, chunks);
        for (Index row = rows.begin; row < rows.end; ++row) {
          const Row x = row_at(call, row);
          const float* dy = Tensors<float>(call).dy + row * C;
          write_or_add(row > rows.begin, C, sums, [=](Index c) { return dy[c] * x.normalised(c); });
          write_or_add(row > rows.begin, C, sums + C, [=](Index c) { return dy[c]; });
        }
      });
    });
    SetNormKernel::weight_gradient(call);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    for_each_range(engine_, blocks(call.samples), channels_, [&, C = channels_, w = scale(call)](Range rows) {
      for (Index row = rows.begin; row < rows.end; ++row) {
        const Row x = row_at(call, row);
        const float *dy = t.dy + row * C, offset = sum_of(C, [=](Index c) { return dy[c] * w[c]; }) / C,
                    slope = sum_of(C, [=](Index c) { return dy[c] * w[c] * x.normalised(c); }) / C;
        write_or_add(add_, C, t.dx + row * C,
                     [=](Index c) { return x.inverse * (dy[c] * w[c] - offset - x.normalised(c) * slope); });
      }
    });
  }

 private:
  struct Row {
    const float* values;
    float mean, inverse;

    float normalised(Index c) const { return (values[c] - mean) * inverse; }
  };

  Row row_at(const Call& call, Index row) const {
    const float* moments = array_at<float>(call.state, 0) + 2 * row;
    return {call.input(0) + row * channels_, moments[0], moments[1]};
  }
};

class GroupNormKernel final : public SetNormKernel {
 public:
  using SetNormKernel::SetNormKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    for_each_piece(call.samples, [&](Index n, int thread) {
      vectorised(engine_, [&, C = channels_, w = scale(call), b = shift(call)] {
        const float* x = t.x + n * op_.input.size();
        float *mean = scratch_.of(thread, call.workspace), *inverse = mean + C, *part = inverse + C;
        sum_over_pixels(mean, part, [=](Index at, Index) { return x[at]; });
        average_groups(mean);
        sum_over_pixels(inverse, part,
                        [=](Index at, Index c) { return (x[at] - mean[c]) * (x[at] - mean[c]); });
        average_groups(inverse);
        for (Index c = 0; c < C; ++c) {
          inverse[c] = 1 / std::sqrt(inverse[c] + static_cast<float>(op_.epsilon));
          store(moments_of(call, n, c), std::array{mean[c], inverse[c]});
        }
        for (Index at = 0; at < op_.input.size(); at += C)
          write_or_add(false, C, t.y + n * op_.input.size() + at,
                       [=](Index c) { return (x[at + c] - mean[c]) * inverse[c] * w[c] + b[c]; });
      });
    });
  }

  void begin_backward(const Call& call) override {
    for_each_sample(call, [&, C = channels_](Index n, const float* x, const float* dy, float* mean) {
      float *inverse = mean + C, *part = inverse + C, *sums = sums_of(call, n);
      sum_over_pixels(sums, part, [=](Index at, Index c) { return dy[at] * (x[at] - mean[c]) * inverse[c]; });
      sum_over_pixels(sums + C, part, [=](Index at, Index) { return dy[at]; });
    });
  }

  void data_gradient(const Call& call) override {
    const float* w = scale(call);
    for_each_sample(call, [&, C = channels_](Index n, const float* x, const float* dy, float* mean) {
      float *inverse = mean + C, *slope = inverse + C, *offset = slope + C, *sums = sums_of(call, n);
      for (Index c = 0; c < C; ++c) slope[c] = sums[c] * w[c], offset[c] = sums[C + c] * w[c];
      average_groups(slope), average_groups(offset);
      for (Index at = 0; at < op_.input.size(); at += C) {
        write_or_add(add_, C, Tensors<float>(call).dx + n * op_.input.size() + at, [=](Index c) {
          return inverse[c] * (dy[at + c] * w[c] - offset[c] - (x[at + c] - mean[c]) * inverse[c] * slope[c]);
        });
      }
    });
  }

 private:
  float* moments_of(const Call& call, Index n, Index c) const {
    return array_at<float>(call.state, 0) + 2 * (n * op_.groups + c / (channels_ / op_.groups));
  }

  /// In parts, or a large image's last pixels would be lost in the sum.
  template <class Term>
  PRAGMANET_INLINE void sum_over_pixels(float* sums, float* part, const Term& term) const {
    constexpr Index kPart = 256;
    const Index C = channels_;
    for (Index first = 0; first < op_.pixels(); first += kPart) {
      for (Index p = first; p < std::min(first + kPart, op_.pixels()); ++p)
        write_or_add(p > first, C, part, [=](Index c) { return term(p * C + c, c); });
      write_or_add(first > 0, C, sums, [=](Index c) { return part[c]; });
    }
  }

  /// Each channel's sum becomes its group's mean.
  void average_groups(float* sums) const {
    const Index each = channels_ / op_.groups;
    for (float* group = sums; group < sums + channels_; group += each)
      std::fill_n(group, each,
                  static_cast<float>(std::accumulate(group, group + each, 0.0) / each / op_.pixels()));
  }

  /// body(sample, x, dy, scratch), where scratch [4][channels] starts with each channel's mean and inverse.
  template <class Body>
  void for_each_sample(const Call& call, const Body& body) const {
    const Tensors<float> t(call);
    for_each_piece(call.samples, [&](Index n, int thread) {
      float* scratch = scratch_.of(thread, call.workspace);
      for (Index c = 0; c < channels_; ++c)
        scratch[c] = moments_of(call, n, c)[0], scratch[channels_ + c] = moments_of(call, n, c)[1];
      vectorised(engine_, [&] {
        PRAGMANET_INLINE_CALL body(n, t.x + n * op_.input.size(), t.dy + n * op_.input.size(), scratch);
      });
    });
  }

  PerThread<float> scratch_{workspace_, 4 * channels_};
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const GroupNorm& op, const Request& request) {
  if (op.per_pixel) return std::make_unique<LayerNormKernel>(tiles, op, request);
  return std::make_unique<GroupNormKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
