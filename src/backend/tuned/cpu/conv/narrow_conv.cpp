// A direct convolution with few filters or channels, whose weight gradient would not repay the packing of its
// patches. That is [taps][filters] = patches^T * dy, with the patches read in place and dy in bands that stay
// in the cache. In a first layer, the activation is undone on the way into a band, and dy is never written.
#include <algorithm>

#include "backend/tuned/cpu/conv/conv.hpp"
#include "backend/tuned/cpu/conv/turned_sums.hpp"
#include "backend/tuned/cpu/gemm/ahead.hpp"
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

class NarrowConvKernel final : public ConvKernel {
 public:
  NarrowConvKernel(const Tiles& tiles, const Conv& op, const Request& request)
      : ConvKernel(tiles, op, request, false),
        undoes_late_(!request.data_gradient() && fits_an_epilogue(op.activation) &&
                     op.activation != Activation::none),
        corners_(patch_corners(op, request.slice)),
        taps_(patch_taps(op)),
        sums_(tiles, op, chunks_for(request.slice), workspace_),
        sum_rows_(offsets({{std::ssize(taps_), sums_.pitch()}})),
        band_(workspace_, kBandRows * sums_.pitch()) {}

  Needs needs() const override {
    Needs needs = ConvKernel::needs();
    needs.workspace_bytes = std::max(needs.workspace_bytes, workspace_.bytes());
    return needs;
  }

  void begin_backward(const Call& call) override {
    if (!undoes_late_) ConvKernel::begin_backward(call);
  }

  void weight_gradient(const Call& call) override {
    const Index chunks = chunks_for(call.samples);
    for_each_piece(chunks, [&](Index chunk, int thread) {
      float* sums = sums_.cleared(call, chunk);
      const Range pixels = Range{0, call.samples * op_.output().pixels()}.part(chunk, chunks);
      const Index bands = ceil_div(pixels.size(), kBandRows);
      for (Index i = 0; i < bands; ++i)
        add_band(call, pixels.part(i, bands), band_.of(thread, call.workspace), sums);
    });
    sums_.add_up(call, chunks);
  }

 private:
  static constexpr Index kBandRows = 120;

  Index chunks_for(Index samples) const {
    return chunks_within(samples * op_.output().pixels() / (4 * kBandRows));
  }

  void add_band(const Call& call, Range band, float* scratch, float* sums) const {
    const Tensors<float> t(call);
    const Index filters = op_.filters, pitch = sums_.pitch();
    const float *dy = t.dy + band.begin * filters, *framed = framed_input(call);
    const Range next{band.end, std::min(band.end + kBandRows, call.samples * op_.output().pixels())};
    Lines ahead;
    ahead.add(t.dy + next.begin * filters, next.size() * filters);
    if (undoes_late_) ahead.add(t.y + next.begin * filters, next.size() * filters);
    const Index read = corners_[band.end - 1] + taps_.back();
    ahead.add(framed + read, corners_[next.end - 1] + taps_.back() - read);

    if (undoes_late_ || pitch > filters) {
      const float below_zero = undoes_late_ ? slope_ : 1;
      const float* y = undoes_late_ ? t.y + band.begin * filters : dy;
      vectorised(engine_, [=] {
        for (Index row = 0, at = 0; row < band.size(); ++row, at += filters) {
          write_or_add(false, filters, scratch + row * pitch,
                       [=](Index f) { return dy[at + f] * (y[at + f] <= 0 ? below_zero : 1); });
        }
      });
      dy = scratch;
    }
    engine_.multiply({.a = {framed, taps_.data(), &corners_[band.begin]},
                      .b = {dy, pitch, engine_.width},
                      .c = sums,
                      .c_rows = sum_rows_.data(),
                      .rows = std::ssize(taps_),
                      .columns = filters,
                      .depth = band.size(),
                      .epilogue = {.add = true},
                      .is_cached = true,
                      .ahead = ahead.listed()});
    if (op_.bias)
      engine_.add_chunks(dy, band.size(), pitch, filters, {.add = true}, sums + std::ssize(taps_) * pitch);
  }

  bool undoes_late_;
  Offsets corners_, taps_;
  Arena workspace_;
  TurnedSums sums_;
  Offsets sum_rows_;
  PerThread<float> band_;
  float slope_ = epilogue_for(op_.activation, nullptr).slope;
};

}  // namespace

std::unique_ptr<ConvForward> plan_narrow_conv(const Tiles& tiles, const Conv& op, const Request& request) {
  constexpr Index kMostWeights = 64 << 10;  // Their sums stay in the second-level cache.
  if (!request.weight_gradient || op.groups > 1 || op.filters * op.filter().size() > kMostWeights ||
      (op.filters > 96 && op.input.channels > 96)) {
    return nullptr;
  }
  return std::make_unique<NarrowConvKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
