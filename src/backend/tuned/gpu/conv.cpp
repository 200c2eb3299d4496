#include "backend/tuned/gpu/layers.hpp"

#include <algorithm>
#include <utility>

#include "backend/tuned/gpu/conv_mappings.hpp"

namespace pragmanet::gpu {
namespace {

constexpr Index kThinChannels = 4, kThinTaps = 36;
constexpr Index kThinChunkPixels = 128, kMostThinChunks = 1024;

/// What both kinds of convolution know of their plan.
class PlannedConv : public Kernel {
 protected:
  PlannedConv(const Engine& engine, const Conv& op, const std::optional<MaxPool>& pool,
              const Request& request)
      : engine_(engine),
        op_(op),
        pool_(pool),
        request_(request),
        filters_(op.filters / op.groups),
        taps_(op.filter().size()),
        written_(pool ? pool->output() : op.output()),
        relu_(op.activation == Activation::relu) {}

  Needs needs_with(Index workspace_bytes) const {
    return {.operations = pool_ ? 2 : 1,
            .state_bytes = pool_ ? bytes_of<Argmax>(request_.slice * written_.size()) : 0,
            .workspace_bytes = spare_bias_bytes() + workspace_bytes,
            .backward_reads_outputs = op_.activation != Activation::none && !pool_};
  }

  /// A weight gradient always sums its rows. With no bias, the sums go to the start of the workspace.
  Index spare_bias_bytes() const {
    return op_.bias ? 0 : round_up(bytes_of<float>(op_.filters), Arena::kAlignment);
  }
  std::byte* workspace(const Call& call) const { return call.workspace + spare_bias_bytes(); }

  /// An epilogue has only ReLU.
  void finish_activation(const Call& call) const {
    float* y = Tensors<float>(call).y;
    if (!op_.activation.is_plain())
      activate_all(engine_.grid, op_.activation, call.samples * written_.size(), y, y);
  }

  void undo_activation(const Call& call) const {
    const Tensors<float> t(call);
    activation_gradients(engine_.grid, op_.activation, call.samples * written_.size(), t.y, t.dy, t.dy,
                         false);
  }

  Argmax* argmaxes(const Call& call) const { return pool_ ? array_at<Argmax>(call.state, 0) : nullptr; }

  int forward_rows(Index samples) const { return samples * written_.pixels() * (pool_ ? 4 : 1); }

  ProductJob forward_job(const Call& call, Index group = 0) const {
    const Tensors<float> t(call);
    const Index first = group * filters_;
    return {
        t.x + group * op_.filter().channels,
        t.w + first * taps_,
        {.c = t.y + first, .bias = t.b ? t.b + first : nullptr, .relu = relu_, .argmaxes = argmaxes(call)},
        forward_rows(call.samples),
        filters_,
        taps_};
  }

  ProductJob weight_gradient_job(const Call& call, const float* dy, const Shape& dy_shape,
                                 Index group = 0) const {
    const Tensors<float> t(call);
    const Index first = group * filters_;
    float* db = op_.bias ? t.db : array_at<float>(call.workspace, 0);
    return {dy + first,
            t.x + group * op_.filter().channels,
            {.c = t.dw + first * taps_, .add = !call.first_slice, .row_sums = db + first},
            filters_,
            taps_,
            static_cast<int>(call.samples * dy_shape.pixels())};
  }

  const Engine& engine_;
  Conv op_;
  std::optional<MaxPool> pool_;
  Request request_;
  int filters_, taps_;  // Of a group.
  Shape written_;
  bool relu_;
};

class ConvKernel final : public PlannedConv {
 public:
  ConvKernel(const Engine& engine, const Conv& op, const std::optional<MaxPool>& pool, const Request& request)
      : PlannedConv(engine, op, pool, request),
        forward_(engine, ProductPass::forward, forward_mapping(op, pool),
                 {forward_rows(request.slice), filters_, taps_}, !pool && op.groups == 1) {
    if (request.weight_gradient) {
      weight_gradient_.emplace(engine, ProductPass::weight_gradient, weight_gradient_mapping(op),
                               ProductSize{filters_, taps_, request.slice * op.output().pixels()}, true);
    }
    if (request.input_gradient != Write::skip) plan_phases();
    if (pool && request.backward())
      unpooled_bytes_ = round_up(bytes_of<float>(request.slice * op.output().size()), Arena::kAlignment);
  }

  Needs needs() const override {
    Index backward = weight_gradient_ ? weight_gradient_->workspace_bytes() : 0;
    for (const Phase& phase : phases_) backward = std::max(backward, phase.product.workspace_bytes());
    return needs_with(std::max(forward_.workspace_bytes(), unpooled_bytes_ + backward));
  }

  void forward(const Call& call) override {
    for (Index group = 0; group < op_.groups; ++group)
      forward_.run(forward_job(call, group), workspace(call));
    finish_activation(call);
  }

  void begin_backward(const Call& call) override {
    if (pool_) {
      pool_backward(engine_.grid, *pool_, call.samples, argmaxes(call), Tensors<float>(call).dy,
                    gradient(call), false);
    } else if (op_.activation != Activation::none) {
      undo_activation(call);
    }
  }

  void weight_gradient(const Call& call) override {
    for (Index group = 0; group < op_.groups; ++group) {
      weight_gradient_.value().run(weight_gradient_job(call, gradient(call), op_.output(), group),
                                   workspace(call) + unpooled_bytes_);
    }
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const int channels = op_.filter().channels;
    for (Index group = 0, first = 0; group < op_.groups; ++group, first += filters_) {
      const Output output{.c = t.dx + group * channels, .add = request_.input_gradient == Write::add};
      for (const Phase& phase : phases_) {
        if (output.add && phase.depth == 0) continue;
        phase.product.run({gradient(call) + first, t.w + first * taps_, output,
                           static_cast<int>(call.samples * phase.pixels), channels, phase.depth},
                          workspace(call) + unpooled_bytes_);
      }
    }
  }

 private:
  struct Phase {
    Product product;
    int pixels, depth;
  };

  void plan_phases() {
    for (const ConvPhase& phase : phases_of(op_)) {
      const MappingPlan plan = data_gradient_mapping(op_, phase);
      const int pixels = std::ssize(plan.a.lines.places), depth = std::ssize(plan.a.depth.places);
      const ProductSize size{request_.slice * pixels, op_.filter().channels, depth};
      const bool consecutive = pixels == op_.input.pixels() && op_.groups == 1;
      phases_.push_back(
          {Product(engine_, ProductPass::data_gradient, plan, size, consecutive), pixels, depth});
    }
  }

  /// Of the convolution's sums, once `begin_backward` has undone the pooling and the activation.
  float* gradient(const Call& call) const {
    return pool_ ? array_at<float>(workspace(call), 0) : Tensors<float>(call).dy;
  }

  Product forward_;
  std::optional<Product> weight_gradient_;
  std::vector<Phase> phases_;
  Index unpooled_bytes_ = 0;
};

class ThinConvKernel final : public PlannedConv {
 public:
  ThinConvKernel(const Engine& engine, const Conv& op, const std::optional<MaxPool>& pool,
                 const Request& request)
      : PlannedConv(engine, op, pool, request),
        mapping_(upload_mapping(engine.device, forward_mapping(op, pool))),
        chunks_(chunks_for(request.slice), {filters_, taps_, 0}) {}

  Needs needs() const override { return needs_with(request_.weight_gradient ? chunks_.bytes() : 0); }

  Shortcut shortcut() const override { return sparse_ ? Shortcut::sparse : Shortcut::none; }

  void forward(const Call& call) override {
    sparse_ = false;
    thin_forward(engine_.grid, mapped(forward_job(call)));
    finish_activation(call);
  }

  void begin_backward(const Call& call) override {
    if (!op_.activation.is_plain()) undo_activation(call);
  }

  void weight_gradient(const Call& call) override {
    sparse_ = pool_.has_value();
    const Tensors<float> t(call);
    const ProductJob job = mapped(weight_gradient_job(call, t.dy, written_));
    const ProductJob chunked = chunks_.divert(job, chunks_for(call.samples), workspace(call));
    thin_weight_gradient(engine_.grid, chunked, relu_ && !pool_ ? t.y : nullptr, argmaxes(call));
    sum_chunks(engine_.grid, chunked, job.output);
  }

 private:
  Index chunks_for(Index samples) const {
    return std::min(ceil_div(samples * written_.pixels(), kThinChunkPixels), kMostThinChunks);
  }

  ProductJob mapped(ProductJob job) const {
    job.mapping = mapping_.data<Mapping>();
    return job;
  }

  Buffer mapping_;
  Chunks chunks_;
  bool sparse_ = false;  // Behind pooling, the weight gradient visits only the argmaxes.
};

class DepthwiseKernel final : public PlannedConv {
 public:
  DepthwiseKernel(const Engine& engine, const Conv& op, const Request& request)
      : PlannedConv(engine, op, std::nullopt, request), pitch_(op.filters * (taps_ + 1)) {}

  Needs needs() const override { return needs_with(bytes_of<float>(chunks(request_.slice) * pitch_)); }

  void forward(const Call& call) override {
    const ProductJob job = forward_job(call);
    depthwise_forward(engine_.grid, op_, call.samples, job.a, job.b, job.output);
    finish_activation(call);
  }

  void begin_backward(const Call& call) override {
    if (op_.activation != Activation::none) undo_activation(call);
  }

  void weight_gradient(const Call& call) override {
    ProductJob job = weight_gradient_job(call, Tensors<float>(call).dy, op_.output());
    const Output output = std::exchange(job.output, {array_at<float>(workspace(call), 0)});
    job.rows = op_.filters;
    job.chunks = chunks(call.samples);
    job.chunk_pitch = pitch_;
    depthwise_weight_gradient(engine_.grid, op_, job);
    sum_chunks(engine_.grid, job, output);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    depthwise_data_gradient(engine_.grid, op_, call.samples, t.w, t.dy,
                            {t.dx, request_.input_gradient == Write::add});
  }

 private:
  Index chunks(Index samples) const {
    constexpr Index kWantedThreads = 1 << 18;
    return std::min(ceil_div(kWantedThreads, pitch_), samples * op_.output().height);
  }

  Index pitch_;
};

}  // namespace

bool can_fuse(const Conv& conv, const MaxPool& pool) {
  const auto halves = [](const Slide& slide) { return slide.size == 2 && slide.stride == 2; };
  return halves(pool.window.height) && halves(pool.window.width) && pool.window.depth == Slide{} &&
         pool.input.depth == 1 && conv.groups == 1 && conv.activation.is_plain();
}

std::unique_ptr<Kernel> plan_conv(const Engine& engine, const Conv& op, const std::optional<MaxPool>& pool,
                                  const Request& request) {
  if (op.is_depthwise() && op.input.depth == 1 && op.window.depth == Slide{} && !engine.shape)
    return std::make_unique<DepthwiseKernel>(engine, op, request);
  if (!fits_in_places(op.window)) return nullptr;
  const Index taps = op.filter().size();
  const bool thin = request.input_gradient == Write::skip && op.input.channels <= kThinChannels &&
                    op.groups == 1 && taps <= kThinTaps && taps * round_up(op.filters, 4) <= kThinWeights;
  if (thin) return std::make_unique<ThinConvKernel>(engine, op, pool, request);
  return std::make_unique<ConvKernel>(engine, op, pool, request);
}

}  // namespace pragmanet::gpu
