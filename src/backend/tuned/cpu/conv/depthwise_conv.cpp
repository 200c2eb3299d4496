// A convolution with a filter for each channel. Its groups would be products of one column, so all of them
// run at once instead, with the lanes along the channels. The weights are transposed to [taps][channels].
#include <algorithm>

#include "backend/tuned/cpu/conv/conv_mappings.hpp"
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

constexpr Index kBandPixels = 36;  // Their patches stay in the cache while the tile crosses the channels.
constexpr Index kMostChunks = 64;

class DepthwiseKernel final : public ProductKernel<Conv> {
 public:
  DepthwiseKernel(const Tiles& tiles, const Conv& op, const Request& request)
      : ProductKernel(tiles, op, request),
        channels_(op.filters),
        taps_(op.filter().size()),
        input_frame_(frame_for_input(op)),
        gradient_frame_(frame_for_gradient(op)),
        forward_(forward_mapping(op, request.slice)),
        state_bytes_(bytes_of<float>(request.slice * input_frame_.outer.size())) {
    if (request.input_gradient != Write::skip) phases_ = phase_mappings(op, request.slice);
    for (Index& tap : forward_.b_depth) tap *= channels_;
    for (PhaseMapping& phase : phases_) {
      for (Index& tap : phase.mapping.b_depth) tap *= channels_;
    }
    weights_ = workspace_.reserve<float>(taps_ * channels_);
    sums_ = workspace_.reserve<float>(std::max((kMostChunks + 1) * taps_, kBiasChunks) * channels_);
    framed_dy_ =
        workspace_.reserve<float>(phases_.empty() ? 0 : request.slice * gradient_frame_.outer.size());
  }

  Needs needs() const override {
    return {.state_bytes = state_bytes_,
            .workspace_bytes = workspace_.bytes(),
            .backward_reads_inputs = false,
            .backward_reads_outputs = op_.activation != Activation::none};
  }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    const Index pixels = call.samples * op_.output().pixels();
    float* framed = array_at<float>(call.state, 0);
    frame_images(input_frame_, call.samples, t.x, framed);
    convolve(forward_, pixels, framed, transposed_weights(call), t.y, epilogue_for(op_.activation, t.b));
    finish_activation(call);
  }

  /// Each chunk of pixels sums [taps][channels], with dy in the place of the weights.
  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const Index pixels = call.samples * op_.output().pixels(), size = taps_ * channels_;
    const Index chunks = std::min(kMostChunks, ceil_div(pixels, kBandPixels));
    const MappedMatrix patches{array_at<float>(call.state, 0), forward_.a_depth.data(),
                               forward_.a_rows.data()};
    float *sums = array_at<float>(call.workspace, sums_), *total = sums + chunks * size;
    for_each_piece(chunks, [&](Index chunk, int) {
      const Range mine = Range{0, pixels}.part(chunk, chunks);
      for (Index i = 0; i < ceil_div(mine.size(), kBandPixels); ++i) {
        const Range band = mine.block(i, kBandPixels);
        engine_.multiply_channels({patches.from(0, band.begin),
                                   t.dy,
                                   &forward_.c_rows[band.begin],
                                   sums + chunk * size,
                                   forward_.b_depth.data(),
                                   taps_,
                                   channels_,
                                   band.size(),
                                   {.add = i > 0}});
      }
    });
    for_each_range(size, chunks, [&](Range range) {
      add_chunks(sums + range.begin, chunks, size, range.size(), {}, total + range.begin);
      for (Index i = range.begin; i < range.end; ++i) {
        float& gradient = t.dw[i % channels_ * taps_ + i / channels_];
        gradient = (call.first_slice ? 0 : gradient) + total[i];
      }
    });
    bias_gradient(call, sums_);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    float* framed = array_at<float>(call.workspace, framed_dy_);
    frame_images(gradient_frame_, call.samples, t.dy, framed);
    const float* weights = transposed_weights(call);
    for (const auto& [mapping, place] : phases_)
      convolve(mapping, call.samples * place.pixels, framed + place.dy_start, weights, t.dx + place.dx_start,
               {.add = add_});
  }

 private:
  const float* transposed_weights(const Call& call) const {
    const auto* w = static_cast<const float*>(call.parameters[0].value);
    float* transposed = array_at<float>(call.workspace, weights_);
    for (Index tap = 0; tap < taps_; ++tap) {
      for (Index c = 0; c < channels_; ++c) transposed[tap * channels_ + c] = w[c * taps_ + tap];
    }
    return transposed;
  }

  void convolve(const Mapping& mapping, Index pixels, const float* framed, const float* weights, float* out,
                const Epilogue& epilogue) const {
    const MappedMatrix patches{framed, mapping.a_rows.data(), mapping.a_depth.data()};
    for_each_range(ceil_div(pixels, kBandPixels), kBandPixels * channels_, [&](Range bands) {
      const Index first = bands.begin * kBandPixels, end = std::min(bands.end * kBandPixels, pixels);
      engine_.multiply_channels({patches.from(first, 0), weights, mapping.b_depth.data(), out,
                                 &mapping.c_rows[first], end - first, channels_, std::ssize(mapping.a_depth),
                                 epilogue});
    });
  }

  Index channels_, taps_;
  Frame input_frame_, gradient_frame_;
  Mapping forward_;
  std::vector<PhaseMapping> phases_;
  Index state_bytes_;
  Arena workspace_;
  Index weights_ = 0, sums_ = 0, framed_dy_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> plan_depthwise_conv(const Tiles& tiles, const Conv& op, const Request& request) {
  return op.is_depthwise() ? std::make_unique<DepthwiseKernel>(tiles, op, request) : nullptr;
}

}  // namespace pragmanet::cpu
