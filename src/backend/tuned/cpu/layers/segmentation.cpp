#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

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

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const SegmentationLoss& op, const Request& request) {
  return std::make_unique<SegmentationKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
