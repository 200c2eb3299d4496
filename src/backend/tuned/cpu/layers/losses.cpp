// The losses that have a softmax.
#include <cmath>

#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

class SoftmaxLossKernel final : public OpKernel<SoftmaxLoss, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    for_each_range(engine_, call.samples, 4 * classes_, [&, C = classes_](Range samples) {
      for (Index n = samples.begin; n < samples.end; ++n) {
        const float *x = t.x + n * C, top = engine_.largest(C, x);
        float* y = t.y + n * C;
        std::copy_n(x, C, y);
        const float sum = engine_.exponentials(C, top, y);
        write_or_add(false, C, y, [=](Index c) { return y[c] / sum; });
        const float spread =
            smoothing_ > 0 ? smoothing_ / C * sum_of(C, [=](Index c) { return x[c] - top; }) : 0;
        t.losses[n] = std::log(sum) - (1 - smoothing_) * (x[t.labels[n]] - top) - spread;
      }
    });
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    for_each_range(call.samples, classes_, [&, C = classes_](Range samples) {
      for (Index at = samples.begin * C, n = samples.begin; n < samples.end; ++n) {
        for (Index c = 0; c < C; ++c, ++at) {
          const float wanted = (c == t.labels[n] ? 1 - smoothing_ : 0) + smoothing_ / C;
          t.dx[at] = (add_ ? t.dx[at] : 0) + (t.y[at] - wanted) / static_cast<float>(call.batch);
        }
      }
    });
  }

 private:
  Index classes_ = op_.input.size();
  float smoothing_ = request_.training ? static_cast<float>(op_.smoothing) : 0;
};

/// A piece is a chunk of one sample's pixels, whose sums are made while it is in the cache.
class SegmentationKernel final : public OpKernel<SegmentationLoss, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override {
    return {.state_bytes = bytes_of<MaskSums<float>>(request_.slice * classes_),
            .workspace_bytes = bytes_of<MaskSums<double>>(request_.slice * chunks_ * classes_)};
  }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    const Index C = classes_;
    auto* const parts = array_at<MaskSums<double>>(call.workspace, 0);
    for_each_piece(call.samples * chunks_, [&](Index piece, int) {
      const Range own =
          Range{piece / chunks_ * pixels_, (piece / chunks_ + 1) * pixels_}.block(piece % chunks_, kChunk);
      std::array<float, kChunk> surprises;
      for (Index p = own.begin; p < own.end; ++p)
        surprises[p - own.begin] = pixel_softmax(C, t.x + p * C, call.input(1)[p], t.y + p * C);
      for (Index c = 0; c < C; ++c)
        parts[piece * C + c] = sum_class<float>(c, C, own.size(), t.y + own.begin * C,
                                                call.input(1) + own.begin, op_.ignored, surprises.data());
    });
    for_each_piece(call.samples, [&](Index n, int) {
      MaskSums<float>* sums = array_at<MaskSums<float>>(call.state, 0) + n * C;
      for (Index c = 0; c < C; ++c) {
        const auto total = [&](double MaskSums<double>::* part) {
          double sum = 0;
          for (Index piece = n * chunks_; piece < (n + 1) * chunks_; ++piece)
            sum += parts[piece * C + c].*part;
          return static_cast<float>(sum);
        };
        using Sums = MaskSums<double>;
        sums[c] = {total(&Sums::overlap), total(&Sums::predicted), total(&Sums::pixels),
                   total(&Sums::surprise)};
      }
      t.losses[n] = mask_loss<float>(C, op_.cross_entropy, op_.dice, sums);
    });
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    for_each_range(call.samples * pixels_, 4 * classes_, [&, C = classes_](Range pixels) {
      for (Index p = pixels.begin; p < pixels.end; ++p) {
        pixel_gradient<float>(C, op_.cross_entropy, op_.dice,
                              array_at<MaskSums<float>>(call.state, 0) + p / pixels_ * C, t.y + p * C,
                              call.input(1)[p], op_.ignored, 1.0F / call.batch, t.dx + p * C, add_);
      }
    });
  }

 private:
  static constexpr Index kChunk = 512;

  Index classes_ = op_.input.channels, pixels_ = op_.input.pixels(), chunks_ = ceil_div(pixels_, kChunk);
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const SoftmaxLoss& op, const Request& request) {
  return std::make_unique<SoftmaxLossKernel>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const SegmentationLoss& op, const Request& request) {
  return std::make_unique<SegmentationKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
