// A first layer of few channels. Its weight gradient has so little arithmetic that reading y and dy is the
// cost, so one sweep undoes the activation, sums the bias gradient and packs a band of dy for the tile.
#include <algorithm>

#include "backend/tuned/cpu/conv.hpp"
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

constexpr Index kMostChannels = 4;
constexpr Index kBandPixels = 128;
constexpr Index kMostChunks = 64;

class ThinConvKernel final : public ConvKernel {
 public:
  ThinConvKernel(const Tiles& tiles, const Conv& op, Index slice)
      : ConvKernel(tiles, op, {.slice = slice}),
        taps_(patch_taps(op)),
        corners_(patch_corners(op, slice)),
        width_(round_up(op.filters, tiles.width)),
        sum_rows_(offsets({{std::ssize(taps_) + 1, width_}})),
        sums_size_(std::ssize(sum_rows_) * width_) {
    sums_ = workspace_.reserve<float>((kMostChunks + 1) * sums_size_);
    panels_ = PerThread<float>(workspace_, kBandPixels * width_);
  }

  Needs needs() const override {
    Needs needs = ConvKernel::needs();
    needs.workspace_bytes = std::max(needs.workspace_bytes, workspace_.bytes());
    return needs;
  }

  void begin_backward(const Call&) override {}

  /// Each chunk of pixels sums [taps][filters] = patches^T * dy, and the bias gradient in a last row.
  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const Index taps = std::ssize(taps_), pixels = call.samples * op_.output().pixels();
    const Index chunks = std::min(kMostChunks, ceil_div(pixels, kBandPixels));
    const MappedMatrix patches{framed_input(call), taps_.data(), corners_.data()};
    float* const chunk_sums = array_at<float>(call.workspace, sums_);

    for_each_piece(chunks, [&](Index chunk, int thread) {
      float* sums = chunk_sums + chunk * sums_size_;
      float* panels = panels_.of(thread, call.workspace);
      std::fill_n(sums, sums_size_, 0.0F);
      std::fill_n(panels, kBandPixels * width_, 0.0F);
      const Range mine = Range{0, pixels}.part(chunk, chunks);
      for (Index i = 0; i < ceil_div(mine.size(), kBandPixels); ++i) {
        const Range band = mine.block(i, kBandPixels);
        pack_band(t, band, panels, sums + sum_rows_.back());
        tiles_.multiply({patches.from(0, band.begin),
                         panels,
                         sums,
                         sum_rows_.data(),
                         taps,
                         width_,
                         band.size(),
                         {.add = true}});
      }
    });

    float* const total = chunk_sums + kMostChunks * sums_size_;
    for_each_range(taps + 1, chunks * width_, [&](Range rows) {
      for (Index row = rows.begin; row < rows.end; ++row) {
        add_chunks(chunk_sums + sum_rows_[row], chunks, sums_size_, op_.filters, {}, total + sum_rows_[row]);
        for (Index f = 0; f < op_.filters && (row < taps || op_.bias); ++f) {
          float& gradient = row < taps ? t.dw[f * taps + row] : t.db[f];
          gradient = (call.first_slice ? 0 : gradient) + total[sum_rows_[row] + f];
        }
      }
    });
  }

 private:
  void pack_band(const Tensors<float>& t, Range band, float* panels, float* bias_sums) const {
    const Index filters = op_.filters, width = tiles_.width;
    const Epilogue activation = epilogue_for(op_.activation, nullptr);
    const float below_zero = activation.relu ? activation.slope : 1;
    for (Index pixel = 0; pixel < band.size(); ++pixel) {
      const float* y = (activation.relu ? t.y : t.dy) + (band.begin + pixel) * filters;
      const float* dy = t.dy + (band.begin + pixel) * filters;
      for (Index first = 0; first < filters; first += width) {
        float* to = panels + first * band.size() + pixel * width;
        const Index count = std::min(width, filters - first);
#pragma omp simd
        for (Index i = 0; i < count; ++i) {
          const float gradient = dy[first + i];
          to[i] = gradient * (y[first + i] <= 0 ? below_zero : 1);
          bias_sums[first + i] += to[i];
        }
      }
    }
  }

  Offsets taps_, corners_;
  Index width_;  // Filters, padded to whole panels. The padding's sums are never read.
  Offsets sum_rows_;
  Index sums_size_;
  Arena workspace_;
  Index sums_ = 0;
  PerThread<float> panels_;
};

}  // namespace

std::unique_ptr<Kernel> plan_thin_conv(const Tiles& tiles, const Conv& op, const Request& request) {
  const bool first_layer = request.weight_gradient && request.input_gradient == Write::skip;
  if (!first_layer || op.input.channels > kMostChannels || op.groups > 1 || !fits_an_epilogue(op.activation))
    return nullptr;
  return std::make_unique<ThinConvKernel>(tiles, op, request.slice);
}

}  // namespace pragmanet::cpu
