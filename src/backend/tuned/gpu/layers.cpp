#include "backend/tuned/gpu/layers.hpp"

#include <algorithm>

namespace pragmanet::gpu {
namespace {

class PoolKernel final : public OpKernel<MaxPool, Grid> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override {
    return kReadsNeither.with_state(bytes_of<Argmax>(request_.slice * op_.output().size()));
  }

  void forward(const Call& call) override {
    const Activations t(call);
    pool_forward(engine_, op_, call.samples, t.x, t.y, array_at<Argmax>(call.state, 0));
  }

  void data_gradient(const Call& call) override {
    const Activations t(call);
    pool_backward(engine_, op_, call.samples, array_at<Argmax>(call.state, 0), t.dy, t.dx, add_);
  }
};

class AverageKernel final : public OpKernel<AveragePool, Grid> {
 public:
  AverageKernel(const Engine& engine, const AveragePool& op, const Request& request)
      : OpKernel(engine.grid, op, request) {
    const auto count = [&](const Slide& slide, Index position, Index extent) {
      return slide.elements_on(position, extent, op.counts_padding);
    };
    const Shape out = op.output();
    std::vector<float> shares(out.pixels());
    for (Index i = 0; i < out.pixels(); ++i) {
      shares[i] = 1.0F / (count(op.window.depth, i / out.width / out.height, op.input.depth) *
                          count(op.window.height, i / out.width % out.height, op.input.height) *
                          count(op.window.width, i % out.width, op.input.width));
    }
    shares_ = upload(engine.device, shares);
  }

  void forward(const Call& call) override {
    const Activations t(call);
    average_forward(engine_, op_, call.samples, shares_.data<float>(), t.x, t.y);
  }

  void data_gradient(const Call& call) override {
    const Activations t(call);
    average_backward(engine_, op_, call.samples, shares_.data<float>(), t.dy, t.dx, add_);
  }

 private:
  Buffer shares_;
};

class ActivateKernel final : public OpKernel<Activate, Grid> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Activations t(call);
    activate_all(engine_, op_.activation, outputs(call), t.x, t.y);
  }

  void data_gradient(const Call& call) override {
    const Activations t(call);
    activation_gradients(engine_, op_.activation, outputs(call), t.y, t.dy, t.dx, add_);
  }
};

class LrnKernel final : public OpKernel<Lrn, Grid> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override { return {.state_bytes = bytes_of<float>(request_.slice * op_.input.size())}; }

  void forward(const Call& call) override {
    const Activations t(call);
    lrn_forward(engine_, op_, call.samples, t.x, t.y, array_at<float>(call.state, 0));
  }

  void data_gradient(const Call& call) override {
    const Activations t(call);
    lrn_backward(engine_, op_, call.samples, t.x, t.y, array_at<float>(call.state, 0), t.dy, t.dx, add_);
  }
};

class JoinKernel final : public OpKernel<Join, Grid> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override {
    Needs needs = op_.needs();
    needs.ends_in_relu = op_.relu;
    return needs;
  }

  void forward(const Call& call) override {
    void* y = Activations(call).y;
    for (Index i = 1; i < op_.count; ++i) {
      blend(engine_, outputs(call), i == 1 ? weight(call, 0) : 1, i == 1 ? call.input<void>(0) : y,
            weight(call, i), call.input<void>(i), op_.relu && i + 1 == op_.count, y);
    }
  }

  void data_gradient(const Call& call) override {
    const Activations t(call);
    if (op_.relu && !call.gradient_is_masked)
      activation_gradients(engine_, Activation::relu, outputs(call), t.y, t.dy, t.dy, false);
    for (Index i = 0; i < op_.count; ++i) {
      const Write write = request_.gradient_of(i);
      if (write != Write::skip)
        blend(engine_, outputs(call), weight(call, i), t.dy, write == Write::add ? 1 : 0,
              call.input_gradient<void>(i), false, call.input_gradient<void>(i));
    }
  }

 private:
  float weight(const Call& call, Index i) const {
    return static_cast<float>(join_weight(op_, request_.training, call, i));
  }
};

class ConcatKernel final : public OpKernel<Concat, Grid> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    for (Index i = 0, first = 0; i < std::ssize(op_.channels); first += op_.channels[i++]) {
      copy_columns(engine_, call.samples * op_.input.pixels(), op_.channels[i], call.input<void>(i),
                   {0, op_.channels[i]}, Activations(call).y, {first, op_.output().channels}, false);
    }
  }

  void data_gradient(const Call& call) override {
    for (Index i = 0, first = 0; i < std::ssize(op_.channels); first += op_.channels[i++]) {
      if (request_.gradient_of(i) == Write::skip) continue;
      copy_columns(engine_, call.samples * op_.input.pixels(), op_.channels[i], Activations(call).dy,
                   {first, op_.output().channels}, call.input_gradient<void>(i), {0, op_.channels[i]},
                   request_.gradient_of(i) == Write::add);
    }
  }
};

/// Fused, it writes its gradient in the forward pass, which saves a launch: nothing runs between a loss's
/// passes.
class SoftmaxKernel final : public OpKernel<SoftmaxLoss, Grid> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    softmax_loss(engine_, op_.input.size(), call.samples, call.batch, t.x, t.labels, t.y, t.losses,
                 fused_ ? t.dx : nullptr);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    if (!fused_)
      loops::softmax_backward(engine_.device, op_.input.size(), 0.0F, call.samples, call.batch, t.y, t.labels,
                              t.dx, add_);
  }

 private:
  bool fused_ = request_.fuse && request_.input_gradient == Write::overwrite;
};

std::unique_ptr<Kernel> plan_batch_norm(const Grid& grid, const BatchNorm& op, const Request& request) {
  // One thread then adds up a channel's chunks, so both stages should be short.
  const auto chunks = [pixels = op.input.pixels()](Index samples) {
    return static_cast<Index>(std::ceil(std::sqrt(samples * pixels)));
  };
  const auto sweep = [grid](auto* launch, bool backward) {
    return [=](const loops::NormPass<float>& pass) { launch(grid, pass, backward); };
  };
  return std::make_unique<loops::BatchNormKernel<float>>(
      grid.device, op, request,
      loops::NormSweeps<float>{chunks, sweep(norm_sums, false), sweep(norm_apply, false),
                               sweep(norm_sums, true), sweep(norm_apply, true),
                               std::bind_front(norm_guess, grid)});
}

}  // namespace

std::unique_ptr<Kernel> plan_layer(const Engine& engine, const Operation& operation, const Request& request) {
  if (const auto* op = std::get_if<MaxPool>(&operation);
      op && !op->window.is_dilated() && op->window.elements() <= kNoArgmax)
    return std::make_unique<PoolKernel>(engine.grid, *op, request);
  if (const auto* op = std::get_if<AveragePool>(&operation); op && !op->window.is_dilated())
    return std::make_unique<AverageKernel>(engine, *op, request);
  if (const auto* op = std::get_if<Activate>(&operation))
    return std::make_unique<ActivateKernel>(engine.grid, *op, request);
  if (const auto* op = std::get_if<Lrn>(&operation); op && op->beta == 0.75)
    return std::make_unique<LrnKernel>(engine.grid, *op, request);
  if (const auto* op = std::get_if<BatchNorm>(&operation)) return plan_batch_norm(engine.grid, *op, request);
  if (const auto* op = std::get_if<Join>(&operation))
    return std::make_unique<JoinKernel>(engine.grid, *op, request);
  if (const auto* op = std::get_if<Concat>(&operation))
    return std::make_unique<ConcatKernel>(engine.grid, *op, request);
  if (const auto* op = std::get_if<SoftmaxLoss>(&operation); op && op->smoothing == 0 && !engine.grid.narrow)
    return std::make_unique<SoftmaxKernel>(engine.grid, *op, request);
  if (std::unique_ptr<Kernel> kernel = plan_movement(engine, operation, request)) return kernel;
  return plan_transformer_layer(engine.grid, operation, request);
}

UpdateKernel plan_update(const Grid& grid, const UpdateRule& rule, const std::vector<UpdateRange>& ranges) {
  const bool aligned =
      std::ranges::all_of(ranges, [](const UpdateRange& range) { return range.elements.begin % 4 == 0; });
  if (!aligned || !rule.is_plain_sgd()) return nullptr;
  return [=](const UpdateCall& call) {
    for (const auto& [elements, decay] : ranges) {
      sgd_update(grid, elements.size(), call.rate, rule.momentum, decay,
                 static_cast<const float*>(call.gradients) + elements.begin,
                 static_cast<float*>(call.velocity) + elements.begin,
                 static_cast<float*>(call.weights) + elements.begin);
    }
  };
}

}  // namespace pragmanet::gpu
