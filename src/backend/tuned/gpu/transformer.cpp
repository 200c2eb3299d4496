// The layers of transformers and of U-Nets: curves, norms of one sample, softmax, attention, and masks.
#include "backend/tuned/gpu/layers.hpp"

namespace pragmanet::gpu {
namespace {

template <class Op>
class CurveKernel final : public OpKernel<Op, Grid> {
 public:
  CurveKernel(const Grid& grid, const Op& op, const Request& request, Curve curve)
      : OpKernel<Op, Grid>(grid, op, request), curve_(curve) {}

  void forward(const Call& call) override {
    const Activations t(call);
    apply_curve(this->engine_, curve_, this->outputs(call), t.x, nullptr, t.y, false);
  }
  void data_gradient(const Call& call) override {
    const Activations t(call);
    apply_curve(this->engine_, curve_, this->outputs(call), t.x, t.dy, t.dx, this->add_);
  }

 private:
  Curve curve_;
};

class RowSoftmaxKernel final : public OpKernel<ChannelSoftmax, Grid> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Activations t(call);
    softmax_rows(engine_, call.samples * op_.input.pixels(), op_.input.channels, t.x, nullptr, t.y, false);
  }
  void data_gradient(const Call& call) override {
    const Activations t(call);
    softmax_rows(engine_, call.samples * op_.input.pixels(), op_.input.channels, t.y, t.dy, t.dx, add_);
  }
};

class GroupNormKernel final : public OpKernel<GroupNorm, Grid> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override {
    Needs needs = op_.needs().with_state(bytes_of<float>(2 * request_.slice * op_.sets()));
    needs.workspace_bytes = bytes_of<float>(Index{2} * chunks(request_.slice) * op_.input.channels);
    return needs;
  }

  void forward(const Call& call) override { run(call, nullptr, Activations(call).y, false); }
  void data_gradient(const Call& call) override {
    run(call, Activations(call).dy, Activations(call).dx, add_);
  }

  /// The chunks are summed as a product's of one column, whose row sums are the bias's gradient.
  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const int C = op_.input.channels;
    auto* const sums = array_at<float>(call.workspace, 0);
    group_norm_chunks(engine_, op_, call.samples, chunks(call.samples), t.x, array_at<float>(call.state, 0),
                      t.dy, sums);
    sum_chunks(engine_,
               {.output = {.c = sums},
                .rows = C,
                .columns = 1,
                .chunks = chunks(call.samples),
                .chunk_pitch = 2 * C},
               {.c = t.dw, .add = !call.first_slice, .row_sums = t.db});
  }

 private:
  int chunks(Index samples) const {
    return static_cast<int>(std::ceil(2 * std::sqrt(samples * op_.input.pixels())));
  }

  void run(const Call& call, const void* dy, void* out, bool add) const {
    const Tensors<float> t(call);
    group_norm_sets(engine_, op_, call.samples, t.x, t.w, t.b, array_at<float>(call.state, 0), dy, out, add);
  }
};

/// Its sums over the pixels are the gradients of a factor for each channel, and of a term.
std::unique_ptr<Kernel> plan_response_norm(const Grid& grid, const ResponseNorm& op, const Request& request) {
  using Tuned = loops::ResponseNormKernel<float>;
  const auto sums = [grid, input = op.input](const loops::ResponsePass<float>& pass) {
    const auto sum = [&](Broadcast::Kind kind, const void* dy, float* out) {
      broadcast_sums(
          grid, {input, {input.channels}, kind},
          {.samples = pass.samples, .operands = {pass.x}, .dy = dy, .of = 1, .out = out, .wide_sums = true});
    };
    if (!pass.dy) return sum(Broadcast::Kind::multiply, pass.x, pass.squares);
    sum(Broadcast::Kind::multiply, pass.dy, pass.moments);
    sum(Broadcast::Kind::add, pass.dy, pass.sums);
  };
  return std::make_unique<Tuned>(
      grid.device, op, request,
      Tuned::Steps{sums, std::bind_front(respond, grid), std::bind_front(apply_responses, grid)});
}

class AttentionKernel final : public OpKernel<Attention, Grid> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override {
    const Index bytes = bytes_of<float>(request_.slice * op_.input.pixels() * op_.heads);
    return {.state_bytes = bytes, .workspace_bytes = bytes};
  }

  void forward(const Call& call) override { run(call, AttentionPass::forward); }

  void data_gradient(const Call& call) override {
    const AttentionOperands<float> operands(op_, request_, call);
    run(call, AttentionPass::query_gradient);
    if (operands.gradients[1]) run(call, AttentionPass::key_gradient);
    if (operands.gradients[2]) run(call, AttentionPass::value_gradient);
    if (operands.gradients[3])
      attention_bias_gradient(engine_, op_, call.samples, operands, array_at<float>(call.state, 0),
                              array_at<float>(call.workspace, 0), Tensors<float>(call).dy);
  }

 private:
  void run(const Call& call, AttentionPass pass) const {
    const Tensors<float> t(call);
    attend(engine_, op_, call.samples, pass, {op_, request_, call}, array_at<float>(call.state, 0),
           array_at<float>(call.workspace, 0), t.y, t.dy);
  }
};

class MaskLossKernel final : public OpKernel<SegmentationLoss, Grid> {
 public:
  MaskLossKernel(const Grid& grid, const SegmentationLoss& op, const Request& request)
      : OpKernel(grid, op, request),
        chunks_(static_cast<int>(std::sqrt(op.input.pixels()))),
        surprises_(workspace_.reserve<float>(request.slice * op.input.pixels())),
        sums_(workspace_.reserve<MaskSums<double>>(request.slice * chunks_ * op.input.channels)) {}

  Needs needs() const override {
    return {.state_bytes = bytes_of<MaskSums<float>>(request_.slice * op_.input.channels),
            .workspace_bytes = workspace_.bytes()};
  }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    mask_losses(engine_, op_, call.samples, chunks_, t.x, call.input(1), t.y,
                array_at<float>(call.workspace, surprises_),
                array_at<MaskSums<double>>(call.workspace, sums_), array_at<MaskSums<float>>(call.state, 0),
                t.losses);
  }
  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    loops::segmentation_backward<float>(engine_.device, op_, call.samples, call.batch, t.y, call.input(1),
                                        array_at<MaskSums<float>>(call.state, 0), t.dx, add_);
  }

 private:
  Arena workspace_;
  int chunks_;
  Index surprises_, sums_;
};

}  // namespace

std::unique_ptr<Kernel> plan_transformer_layer(const Grid& grid, const Operation& operation,
                                               const Request& request) {
  if (const auto* op = std::get_if<Gelu>(&operation))
    return std::make_unique<CurveKernel<Gelu>>(grid, *op, request,
                                               op->by_tanh ? Curve::gelu_by_tanh : Curve::gelu);
  if (const auto* op = std::get_if<Swish>(&operation))
    return std::make_unique<CurveKernel<Swish>>(grid, *op, request,
                                                op->hard ? Curve::hard_swish : Curve::silu);
  if (const auto* op = std::get_if<Function>(&operation); op && op->kind == Function::Kind::mish)
    return std::make_unique<CurveKernel<Function>>(grid, *op, request, Curve::mish);
  if (const auto* op = std::get_if<ChannelSoftmax>(&operation); op && !op->logarithm)
    return std::make_unique<RowSoftmaxKernel>(grid, *op, request);
  if (const auto* op = std::get_if<GroupNorm>(&operation))
    return std::make_unique<GroupNormKernel>(grid, *op, request);
  if (const auto* op = std::get_if<ResponseNorm>(&operation)) return plan_response_norm(grid, *op, request);
  if (grid.narrow) return nullptr;
  if (const auto* op = std::get_if<Attention>(&operation);
      op && std::max(op->channels(), op->value_channels) <= kWidestHead * op->heads)
    return std::make_unique<AttentionKernel>(grid, *op, request);
  if (const auto* op = std::get_if<SegmentationLoss>(&operation))
    return std::make_unique<MaskLossKernel>(grid, *op, request);
  return nullptr;
}

}  // namespace pragmanet::gpu
