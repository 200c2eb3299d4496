// In inference, batch norm is a scale and a shift. They go into a convolution's epilogue, with whatever
// follows.
#include <cmath>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/layers/tail.hpp"

namespace pragmanet::cpu {
namespace {

/// The scales and shifts follow the convolution's own state.
class FoldedConvKernel final : public OpKernel<Conv, const Tiles&> {
 public:
  FoldedConvKernel(std::unique_ptr<ConvForward> conv, const Tiles& tiles, const Conv& op,
                   const Request& request, std::optional<BatchNorm> norm, const Tail& tail)
      : OpKernel(tiles, op, request), conv_(std::move(conv)), norm_(norm), tail_(tail) {
    state_.reserve(conv_->needs().state_bytes);
    terms_ = state_.reserve<float>(2 * op.filters);
  }

  Needs needs() const override {
    Needs needs = conv_->needs().with_state(state_.bytes());
    needs.operations += (norm_ ? 1 : 0) + tail_.operations;
    needs.state_lasts = true;
    return needs;
  }

  Effort effort() const override { return conv_->effort(); }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    float *scale = array_at<float>(call.state, terms_), *shift = scale + op_.filters;
    if (!call.same_weights) fold(call, scale, shift);
    conv_->convolve(call, {.scale = norm_ ? scale : nullptr,
                           .bias = shift,
                           .joined = tail_.joins ? call.input(1) - t.y : 0,
                           .relu = tail_.has_relu(),
                           .most = std::fmin(tail_.gate.most, Rescale::kUnbounded)});
    if (tail_.gate.kind != Gate::Kind::bounds)
      apply_gate(engine_, tail_.gate, outputs(call), t.y, nullptr, t.y, false);
  }

 private:
  void fold(const Call& call, float* scale, float* shift) const {
    const Index first = op_.bias ? 2 : 1;  // Of the batch norm's parameters.
    for (Index f = 0; f < op_.filters; ++f) {
      const auto parameter = [&](Index i) -> double {
        return static_cast<const float*>(call.parameters[i].value)[f];
      };
      const double bias = op_.bias ? parameter(1) : 0,
                   factor = norm_ ? parameter(first) / std::sqrt(parameter(first + 3) + norm_->epsilon) : 1;
      scale[f] = static_cast<float>(factor);
      shift[f] =
          static_cast<float>(norm_ ? (bias - parameter(first + 2)) * factor + parameter(first + 1) : bias);
    }
  }

  std::unique_ptr<ConvForward> conv_;
  std::optional<BatchNorm> norm_;
  Tail tail_;
  Arena state_;
  Index terms_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> with_what_follows(std::unique_ptr<ConvForward> conv, const Tiles& tiles,
                                          std::span<const Operation> run, const Request& request) {
  const auto& op = std::get<Conv>(run.front());
  if (!request.fuse || request.training || op.activation != Activation::none || run.size() == 1) return conv;
  const auto* norm = std::get_if<BatchNorm>(&run[1]);
  const Tail tail = Tail::after(norm && norm->relu, run.subspan(norm ? 2 : 1));
  if (!norm && tail.operations == 0) return conv;
  return std::make_unique<FoldedConvKernel>(std::move(conv), tiles, op, request,
                                            norm ? std::optional(*norm) : std::nullopt, tail);
}

}  // namespace pragmanet::cpu
