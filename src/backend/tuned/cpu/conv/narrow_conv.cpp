// A direct convolution with few filters or channels, whose weight gradient would not repay the packing of its
// patches. In a first layer, the activation is undone on the way to that, and dy is never written.
#include <algorithm>

#include "backend/tuned/cpu/conv/banded_gradient.hpp"
#include "backend/tuned/cpu/conv/conv.hpp"
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

class NarrowConvKernel final : public ConvKernel {
 public:
  NarrowConvKernel(const Tiles& tiles, const Conv& op, const Request& request)
      : ConvKernel(tiles, op, request, false),
        undoes_late_(!request.data_gradient() && fits_an_epilogue(op.activation)),
        corners_(patch_corners(op, request.slice)),
        gradient_(tiles, op) {}

  Needs needs() const override {
    Needs needs = ConvKernel::needs();
    needs.workspace_bytes = std::max(needs.workspace_bytes, gradient_.workspace_bytes());
    return needs;
  }

  void begin_backward(const Call& call) override {
    if (!undoes_late_) ConvKernel::begin_backward(call);
  }

  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const Range pixels{0, call.samples * op_.output().pixels()};
    const Epilogue activation = undoes_late_ ? epilogue_for(op_.activation, nullptr) : Epilogue{};
    const float below_zero = activation.relu ? activation.slope : 1;
    const Index filters = op_.filters;
    gradient_.run(call, ceil_div(pixels.size(), BandedGradient::kBandRows), [&](Index i, float* to) {
      const Range band = pixels.block(i, BandedGradient::kBandRows);
      for (Index pixel = band.begin; pixel < band.end; ++pixel, to += gradient_.pitch()) {
        const float *dy = t.dy + pixel * filters, *y = activation.relu ? t.y + pixel * filters : dy;
        write_or_add(false, filters, to, [=](Index f) { return dy[f] * (y[f] <= 0 ? below_zero : 1); });
      }
      return BandedGradient::Band{framed_input(call), &corners_[band.begin], band.size()};
    });
  }

 private:
  bool undoes_late_;
  Offsets corners_;
  BandedGradient gradient_;
};

}  // namespace

std::unique_ptr<Kernel> plan_narrow_conv(const Tiles& tiles, const Conv& op, const Request& request) {
  constexpr Index kMostWeights = 64 << 10;  // Their sums stay in the second-level cache.
  if (!request.weight_gradient || op.groups > 1 || op.filters * op.filter().size() > kMostWeights ||
      (op.filters > 96 && op.input.channels > 4)) {
    return nullptr;
  }
  return std::make_unique<NarrowConvKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
