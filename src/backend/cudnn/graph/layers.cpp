// The layers that cuDNN has only in its graph API: smooth activations, layer norm and instance norm.
#include "backend/cudnn/graph/descriptor.hpp"

#if CUDNN_VERSION >= 8900

namespace pragmanet::cudnn {
namespace {

/// Each pass is one operation, with a plan for each number of samples that is met. A plan overwrites, so a
/// gradient that is to be added goes to the workspace first.
template <class Op>
class GraphKernel : public OpKernel<Op, const Library&> {
 public:
  using OpKernel<Op, const Library&>::OpKernel;

  /// Throws if cuDNN has no engine for a pass.
  void plan_passes() {
    Index most = plan_for(this->request_.slice, false).workspace_bytes;
    if (this->request_.backward())
      most = std::max(most, plan_for(this->request_.slice, true).workspace_bytes);
    plan_bytes_ = with_room_to_spare(most);
    plan_workspace_ = workspace_.reserve(plan_bytes_);
  }

  Kernel::Needs needs() const override {
    return {.state_bytes = state_.bytes(),
            .workspace_bytes = workspace_.bytes(),
            .backward_reads_outputs = false};
  }

 protected:
  virtual Descriptor operation(Index samples, bool backward) const = 0;
  /// cuDNN's mode of the forward pass. No norm has the number of a pointwise function that we use.
  virtual int mode() const = 0;

  template <class... Pointers>
  void run(const Call& call, bool backward, Pointers... operands) const {
    plan_for(call.samples, backward).run(this->engine_, call.workspace + plan_workspace_, operands...);
  }

  void* place_for_dx(const Call& call) const {
    return writes_dx_ ? Tensors<void>(call).dx : call.workspace + spare_dx_;
  }

  void add_dx(const Call& call) {
    if (!this->add_) return;
    const cudnnTensorDescriptor_t batch = batch_(call.samples);
    QUEUED(cudnnAddTensor, this->engine_.cudnn(), &kOne, batch, place_for_dx(call), &kOne, batch,
           Tensors<void>(call).dx);
  }

  Arena state_, workspace_;

 private:
  /// An engine compiles its kernel when it plans, so layers that are alike share their plans.
  const GraphPlan& plan_for(Index samples, bool backward) const {
    const Shape& shape = this->op_.input;
    for (int rank = 0;; ++rank) {
      std::shared_ptr<const GraphPlan>& kept =
          this->engine_.graph_plans[{mode(), backward, rank, samples, shape.channels, shape.pixels(),
                                     static_cast<Index>(this->request_.scalar)}];
      if (!kept) {
        const std::optional<GraphPlan> plan =
            GraphPlan::make(this->engine_, {operation(samples, backward)}, rank);
        if (!plan)
          throw Error("cuDNN has no {} for {} of {}; use --backend tuned", Op::kName,
                      counted(samples, "sample"), to_string(shape));
        kept = std::make_shared<const GraphPlan>(*plan);
      }
      if (kept->workspace_bytes <= plan_bytes_) return *kept;
    }
  }

  bool writes_dx_ = this->request_.input_gradient == Write::overwrite;
  Index spare_dx_ =
      workspace_.reserve(writes_dx_ || !this->request_.backward()
                             ? 0
                             : bytes_of(this->request_.scalar, this->request_.slice* this->op_.input.size()));
  Index plan_bytes_ = std::numeric_limits<Index>::max(), plan_workspace_ = 0;
  BatchDescriptors batch_{this->op_.input, this->request_.scalar};
};

struct Curve {
  cudnnPointwiseMode_t forward, backward;
};

template <class Op>
class CurveKernel final : public GraphKernel<Op> {
 public:
  CurveKernel(const Library& library, const Op& op, const Request& request, Curve curve)
      : GraphKernel<Op>(library, op, request), curve_(curve) {}

  void forward(const Call& call) override {
    this->run(call, false, Tensors<void>(call).x, Tensors<void>(call).y);
  }
  void data_gradient(const Call& call) override {
    this->run(call, true, Tensors<void>(call).x, this->place_for_dx(call), Tensors<void>(call).dy);
    this->add_dx(call);
  }

 private:
  enum Id : std::uint8_t { kX = 1, kResult, kDy };

  int mode() const override { return curve_.forward; }

  Descriptor operation(Index samples, bool backward) const override {
    const auto batch = [&](Id id) {
      return tensor_of(id, samples, this->op_.input, this->request_.scalar).finish();
    };
    if (!backward)
      return pointwise(curve_.forward, batch(kX))
          .join(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {batch(kResult)})
          .finish();
    return pointwise(curve_.backward, batch(kX))
        .join(CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, {batch(kDy)})
        .join(CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, {batch(kResult)})
        .finish();
  }

  Curve curve_;
};

/// Layer norm takes each pixel for a sample. One call of cuDNN's gives all three gradients.
class SetNormKernel final : public GraphKernel<GroupNorm> {
 public:
  using GraphKernel::GraphKernel;

  void forward(const Call& call) override {
    const Tensors<void> t(call);
    run(call, false, t.x, t.w, call.state + means_, call.state + inverses_, t.y, t.b, &epsilon_);
  }

  void begin_backward(const Call& call) override {
    const Tensors<void> t(call);
    const bool direct = request_.weight_gradient && call.first_slice;
    run(call, true, t.x, t.w, call.state + means_, call.state + inverses_, place_for_dx(call), nullptr,
        nullptr, t.dy, direct ? t.dw : call.workspace + spare_dw_,
        direct ? t.db : call.workspace + spare_db_);
  }

  void weight_gradient(const Call& call) override {
    if (call.first_slice) return;
    const Tensors<void> t(call);
    for (const auto& [spare, total] : {std::pair{spare_dw_, t.dw}, {spare_db_, t.db}})
      QUEUED(cudnnAddTensor, engine_.cudnn(), &kOne, channels_.get(), call.workspace + spare, &kOne,
             channels_.get(), total);
  }

  void data_gradient(const Call& call) override { add_dx(call); }

 private:
  enum Id : std::uint8_t { kX = 1, kW, kMean, kInverse, kResult, kB, kEpsilon, kDy, kDw, kDb };

  int mode() const override { return op_.per_pixel ? CUDNN_LAYER_NORM : CUDNN_INSTANCE_NORM; }

  Descriptor operation(Index samples, bool backward) const override {
    const Shape channels{op_.input.channels};
    const Index count = op_.per_pixel ? samples * op_.input.pixels() : samples;
    const auto norm = static_cast<cudnnBackendNormMode_t>(mode());
    const auto batch = [&](Id id) {
      return tensor_of(id, count, op_.per_pixel ? channels : op_.input, request_.scalar).finish();
    };
    const auto moments = [&](Id id) { return tensor_of(id, count, {op_.groups}, Scalar::float32).finish(); };
    const auto weights = [&](Id id) { return tensor_of(id, 1, channels, Scalar::float32).finish(); };
    if (backward) {
      return Descriptor(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATION_NORM_BWD_MODE, CUDNN_TYPE_NORM_MODE, norm)
          .join(CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, {batch(kX)})
          .join(CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, {weights(kW)})
          .join(CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC, {moments(kMean)})
          .join(CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, {moments(kInverse)})
          .join(CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, {batch(kDy)})
          .join(CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, {batch(kResult)})
          .join(CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, {weights(kDw)})
          .join(CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC, {weights(kDb)})
          .finish();
    }
    const Descriptor epsilon = tensor_of(kEpsilon, 1, {}, Scalar::float32)
                                   .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true)
                                   .finish();
    return Descriptor(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_MODE, CUDNN_TYPE_NORM_MODE, norm)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, CUDNN_TYPE_NORM_FWD_PHASE, CUDNN_NORM_FWD_TRAINING)
        .join(CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, {batch(kX)})
        .join(CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, {weights(kW)})
        .join(CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, {weights(kB)})
        .join(CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, {epsilon})
        .join(CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, {moments(kMean)})
        .join(CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC, {moments(kInverse)})
        .join(CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, {batch(kResult)})
        .finish();
  }

  alignas(32) float epsilon_ = static_cast<float>(op_.epsilon);  // Like every tensor, though on the host.
  Index means_ = state_.reserve<float>(request_.slice * op_.sets()),
        inverses_ = state_.reserve<float>(request_.slice * op_.sets());
  Index spare_dw_ = workspace_.reserve<float>(op_.input.channels),
        spare_db_ = workspace_.reserve<float>(op_.input.channels);
  Owned<cudnnTensorDescriptor_t> channels_ = describe(1, {op_.input.channels});
};

template <class Planned, class... Arguments>
std::unique_ptr<Kernel> planned(const Arguments&... arguments) {
  auto kernel = std::make_unique<Planned>(arguments...);
  kernel->plan_passes();
  return kernel;
}

}  // namespace

std::unique_ptr<Kernel> plan_by_graph(const Library& library, const Operation& operation,
                                      const Request& request) {
  if (const auto* op = std::get_if<Gelu>(&operation)) {
    return planned<CurveKernel<Gelu>>(
        library, *op, request,
        op->by_tanh ? Curve{CUDNN_POINTWISE_GELU_APPROX_TANH_FWD, CUDNN_POINTWISE_GELU_APPROX_TANH_BWD}
                    : Curve{CUDNN_POINTWISE_GELU_FWD, CUDNN_POINTWISE_GELU_BWD});
  }
  if (const auto* op = std::get_if<Swish>(&operation); op && !op->hard)
    return planned<CurveKernel<Swish>>(library, *op, request,
                                       Curve{CUDNN_POINTWISE_SWISH_FWD, CUDNN_POINTWISE_SWISH_BWD});
  if (const auto* op = std::get_if<GroupNorm>(&operation);
      op && op->bias && op->groups == (op->per_pixel ? 1 : op->input.channels))
    return planned<SetNormKernel>(library, *op, request);
  return nullptr;
}

}  // namespace pragmanet::cudnn

#else

std::unique_ptr<pragmanet::Kernel> pragmanet::cudnn::plan_by_graph(const Library&, const Operation&,
                                                                   const Request&) {
  return nullptr;
}

#endif
