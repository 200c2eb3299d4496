#include "backend/tuned/gpu/layers.hpp"

#include <algorithm>
#include <utility>

#include "backend/loops/backend.hpp"
#include "backend/tuned/gpu/conv_mappings.hpp"

namespace pragmanet::gpu {
namespace {

constexpr Index kThinChannels = 4, kThinTaps = 36;
constexpr Index kThinChunkPixels = 128, kMostThinChunks = 1024;

/// What all kinds of convolution know of their plan.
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
            .workspace_bytes = workspace_bytes,
            .backward_reads_outputs = op_.activation != Activation::none && !pool_,
            .ends_in_relu = relu_ && !pool_,
            .masks_input_gradient = request_.after_relu};
  }

  /// An epilogue has only ReLU.
  void finish_activation(const Call& call) const {
    void* y = Activations(call).y;
    if (!op_.activation.is_plain()) activate_all(grid_, op_.activation, call.samples * written_.size(), y, y);
  }

  void undo_activation(const Call& call) const {
    if (op_.activation == Activation::none || call.gradient_is_masked) return;
    const Activations t(call);
    activation_gradients(grid_, op_.activation, call.samples * written_.size(), t.y, t.dy, t.dy, false);
  }

  Argmax* argmaxes(const Call& call) const { return pool_ ? array_at<Argmax>(call.state, 0) : nullptr; }

  int forward_rows(Index samples) const { return samples * written_.pixels() * (pool_ ? 4 : 1); }

  /// `w` are the group's weights.
  ProductJob forward_job(const Call& call, const void* w, Index group = 0) const {
    const Activations t(call);
    const Index first = group * filters_;
    return {grid_.advanced(t.x, group * op_.filter().channels),
            w,
            {.c = grid_.advanced(t.y, first),
             .narrow = grid_.narrow,
             .bias = op_.bias ? Tensors<float>(call).b + first : nullptr,
             .relu = relu_,
             .argmaxes = argmaxes(call)},
            forward_rows(call.samples),
            filters_,
            taps_};
  }

  ProductJob weight_gradient_job(const Call& call, const void* dy, const Shape& dy_shape,
                                 Index group = 0) const {
    const Tensors<float> t(call);
    const Index first = group * filters_;
    return {
        grid_.advanced(dy, first),
        grid_.advanced(t.x, group * op_.filter().channels),
        {.c = t.dw + first * taps_, .add = !call.first_slice, .row_sums = op_.bias ? t.db + first : nullptr},
        filters_,
        taps_,
        static_cast<int>(call.samples * dy_shape.pixels())};
  }

  Output data_gradient_output(const Call& call, Index group = 0) const {
    const Activations t(call);
    const Index first = group * op_.filter().channels;
    return {.c = grid_.advanced(t.dx, first),
            .narrow = grid_.narrow,
            .add = request_.input_gradient == Write::add,
            .mask = request_.after_relu ? grid_.advanced(t.x, first) : nullptr};
  }

  const Engine& engine_;
  const Grid& grid_ = engine_.grid;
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
    if (pool && bytes_of(grid_.scalar(), filters_) % 16 == 0) unpooling_ = pool;
    if (request.weight_gradient) {
      weight_gradient_.emplace(engine, ProductPass::weight_gradient, weight_gradient_mapping(op, unpooling_),
                               ProductSize{filters_, taps_, request.slice * op.output().pixels()}, true);
    }
    if (request.input_gradient != Write::skip) plan_phases();
    if (pool && !unpooling_ && request.backward())
      unpooled_bytes_ =
          round_up(bytes_of(grid_.scalar(), request.slice * op.output().size()), Arena::kAlignment);
  }

  Needs needs() const override {
    Index backward = weight_gradient_ ? weight_gradient_->workspace_bytes() : 0;
    for (const Phase& phase : phases_) backward = std::max(backward, phase.product.workspace_bytes());
    Needs needs = needs_with(std::max(forward_.workspace_bytes(), unpooled_bytes_ + backward));
    if (grid_.narrow) needs.state_bytes = narrow_weights_ + bytes_of(Scalar::bfloat16, op_.filters * taps_);
    needs.state_lasts = grid_.narrow;
    return needs;
  }

  void forward(const Call& call) override {
    if (grid_.narrow && !call.same_weights)
      loops::to_bf16(grid_.device, op_.filters * taps_, Activations(call).w, call.state + narrow_weights_,
                     false);
    for (Index group = 0; group < op_.groups; ++group)
      forward_.run(forward_job(call, weights(call, group), group), call.workspace);
    finish_activation(call);
  }

  void begin_backward(const Call& call) override {
    if (!pool_) undo_activation(call);
    if (unpooled_bytes_ > 0)
      pool_backward(grid_, pool_.value(), call.samples, argmaxes(call), Activations(call).dy, call.workspace,
                    false);
  }

  void weight_gradient(const Call& call) override {
    for (Index group = 0; group < op_.groups; ++group)
      run_backward(weight_gradient_.value(), call,
                   weight_gradient_job(call, gradient(call), op_.output(), group));
  }

  void data_gradient(const Call& call) override {
    const int channels = op_.filter().channels;
    for (Index group = 0; group < op_.groups; ++group) {
      const Output output = data_gradient_output(call, group);
      for (const Phase& phase : phases_) {
        if (phase.depth == 0 && output.add && !output.mask) continue;
        run_backward(phase.product, call,
                     {grid_.advanced(gradient(call), group * filters_), weights(call, group), output,
                      static_cast<int>(call.samples * phase.pixels), channels, phase.depth});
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
      const MappingPlan plan = data_gradient_mapping(op_, unpooling_, phase);
      const int pixels = std::ssize(plan.a.lines.places), depth = std::ssize(plan.a.depth.places);
      const ProductSize size{request_.slice * pixels, op_.filter().channels, depth};
      const bool consecutive = pixels == op_.input.pixels() && op_.groups == 1;
      phases_.push_back(
          {Product(engine_, ProductPass::data_gradient, plan, size, consecutive), pixels, depth});
    }
  }

  /// In the type of the other operand.
  const void* weights(const Call& call, Index group) const {
    return grid_.advanced(grid_.narrow ? call.state + narrow_weights_ : Activations(call).w,
                          group * filters_ * taps_);
  }

  /// As `begin_backward` has left it.
  const void* gradient(const Call& call) const {
    return unpooled_bytes_ > 0 ? call.workspace : Activations(call).dy;
  }

  void run_backward(const Product& product, const Call& call, ProductJob job) const {
    if (unpooling_) job.argmaxes = argmaxes(call);
    product.run(job, call.workspace + unpooled_bytes_);
  }

  Product forward_;
  std::optional<Product> weight_gradient_;
  std::vector<Phase> phases_;
  std::optional<MaxPool> unpooling_;  // If the products undo the pooling as they read its gradient.
  Index unpooled_bytes_ = 0;          // Otherwise that is done in the workspace.
  Index narrow_weights_ =
      round_up(needs_with(0).state_bytes, Arena::kAlignment);  // Their place in the state.
};

class ThinConvKernel final : public PlannedConv {
 public:
  ThinConvKernel(const Engine& engine, const Conv& op, const std::optional<MaxPool>& pool,
                 const Request& request)
      : PlannedConv(engine, op, pool, request),
        mapping_(upload_mapping(engine, forward_mapping(op, pool))),
        chunks_(chunks_for(request.slice), {filters_, taps_, 0}) {}

  Needs needs() const override {
    Needs needs = needs_with(request_.weight_gradient ? chunks_.bytes() : 0);
    needs.ends_in_relu = false;  // Its weight gradient masks as it reads.
    return needs;
  }

  Effort effort() const override { return sparse_ ? Shortcut::sparse : Shortcut::none; }

  void forward(const Call& call) override {
    sparse_ = false;
    thin_forward(grid_, mapped(forward_job(call, Activations(call).w)));
    finish_activation(call);
  }

  void begin_backward(const Call& call) override {
    if (!op_.activation.is_plain()) undo_activation(call);
  }

  void weight_gradient(const Call& call) override {
    sparse_ = pool_.has_value();
    const Activations t(call);
    ProductJob job = mapped(weight_gradient_job(call, t.dy, written_));
    job.argmaxes = argmaxes(call);
    const ProductJob chunked = chunks_.divert(job, chunks_for(call.samples), call.workspace);
    thin_weight_gradient(grid_, chunked, relu_ && !pool_ ? t.y : nullptr);
    sum_chunks(grid_, chunked, job.output);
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
    const Tensors<float> t(call);
    depthwise_forward(grid_, op_, call.samples, t.x, t.w, forward_job(call, t.w).output);
    finish_activation(call);
  }

  void begin_backward(const Call& call) override { undo_activation(call); }

  void weight_gradient(const Call& call) override {
    ProductJob job = weight_gradient_job(call, Activations(call).dy, op_.output());
    const Output output = std::exchange(job.output, {call.workspace});
    job.rows = op_.filters;
    job.chunks = chunks(call.samples);
    job.chunk_pitch = pitch_;
    depthwise_weight_gradient(grid_, op_, job);
    sum_chunks(grid_, job, output);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    depthwise_data_gradient(grid_, op_, call.samples, t.w, t.dy, data_gradient_output(call));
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
  const auto halves = [](const Slide& slide) {
    return slide.size == 2 && slide.stride == 2 && slide.dilation == 1;
  };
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
