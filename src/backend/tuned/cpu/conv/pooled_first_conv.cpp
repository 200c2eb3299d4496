// A first layer of few channels, fused with its pooling. It has so little arithmetic that writing and reading
// its large activation would be the cost, so that exists only in registers.
#include <algorithm>

#include "backend/tuned/cpu/conv/cells.hpp"
#include "backend/tuned/cpu/conv/conv_mappings.hpp"
#include "backend/tuned/cpu/conv/turned_sums.hpp"
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

class PooledFirstConvKernel final : public OpKernel<Conv, const Tiles&> {
 public:
  PooledFirstConvKernel(const Tiles& tiles, const Conv& op, const Tiling& tiling, const Request& request)
      : OpKernel(tiles, op, request),
        frame_(frame_for_input(op)),
        windows_(tiling.count()),
        pixels_(tiling.pixels_of(2)),
        bands_(ceil_div(windows_, kBandWindows)),
        corners_(corners_by_cell(op, tiling)),
        taps_(patch_taps(op)),
        sums_(tiles, op, chunks_for(request.slice), workspace_),
        framed_(state_.reserve<float>(request.slice * frame_.outer.size())),
        argmaxes_(state_.reserve<Argmax>(request.slice * windows_ * sums_.pitch())) {}

  Needs needs() const override {
    Needs needs = kReadsNeither.with_state(state_.bytes());
    needs.operations = 2;
    needs.workspace_bytes = workspace_.bytes();
    return needs;
  }

  /// The weights are turned as their sums are, and borrow the room of those.
  void forward(const Call& call) override {
    const Tensors<float> t(call);
    const Index taps = std::ssize(taps_);
    float* turned = sums_.cleared(call, 0);
    for (Index f = 0; f < op_.filters; ++f) {
      for (Index tap = 0; tap < taps; ++tap) turned[tap * sums_.pitch() + f] = t.w[f * taps + tap];
      if (t.b) turned[taps * sums_.pitch() + f] = t.b[f];
    }
    frame_images(frame_, call.samples, t.x, array_at<float>(call.state, framed_));
    for_each_range(call.samples * bands_, kBandWindows * op_.filters, [&](Range bands) {
      for (Index i = bands.begin; i < bands.end; ++i) engine_.pool_patches(band(call, i, turned, t.y));
    });
  }

  void weight_gradient(const Call& call) override {
    const Index chunks = chunks_for(call.samples);
    for_each_piece(chunks, [&](Index chunk, int) {
      float* sums = sums_.cleared(call, chunk);
      const Range bands = Range{0, call.samples * bands_}.part(chunk, chunks);
      for (Index i = bands.begin; i < bands.end; ++i)
        engine_.pooled_patches_gradient(band(call, i, sums, Tensors<float>(call).dy));
    });
    sums_.add_up(call, chunks);
  }

 private:
  static constexpr Index kBandWindows = 48;  // They stay in the cache while each group of taps visits them.

  Index chunks_for(Index samples) const { return chunks_within(samples * bands_ / 2); }

  PooledPatches band(const Call& call, Index i, float* weights, float* pooled) const {
    const Index n = i / bands_;
    return {array_at<float>(call.state, framed_) + n * frame_.outer.size(),
            corners_.data(),
            pixels_,
            taps_.data(),
            std::ssize(taps_),
            op_.filters,
            sums_.pitch(),
            Range{0, windows_}.part(i % bands_, bands_),
            weights,
            pooled + n * windows_ * op_.filters,
            array_at<Argmax>(call.state, argmaxes_) + n * windows_ * sums_.pitch(),
            activation_};
  }

  Frame frame_;
  Index windows_, pixels_, bands_;  // Of an image, of a window, and of an image.
  Offsets corners_, taps_;
  Arena state_, workspace_;
  TurnedSums sums_;
  Index framed_, argmaxes_;
  Epilogue activation_ = epilogue_for(op_.activation, nullptr);
};

}  // namespace

std::unique_ptr<Kernel> plan_pooled_first_conv(const Tiles& tiles, const Conv& op, const MaxPool& pool,
                                               const Request& request) {
  const std::optional<Tiling> tiling = tiling_of(pool);
  if (!tiling || request.data_gradient() || op.input.channels > 4 || op.groups > 1 ||
      op.filters * op.filter().size() > 64 << 10 || !fits_an_epilogue(op.activation)) {
    return nullptr;
  }
  return std::make_unique<PooledFirstConvKernel>(tiles, op, *tiling, request);
}

}  // namespace pragmanet::cpu
