#include <set>

#include "backend/cudnn/library.hpp"

namespace pragmanet::cudnn {
namespace {

// cuDNN fuses ReLU in only for half precision.
constexpr cudnnBatchNormOps_t kNormAlone = CUDNN_BATCHNORM_OPS_BN;

/// A call in which a channel has only one value has no variance, and goes to `loops`.
class NormKernel final : public OpKernel<BatchNorm, const Library&> {
 public:
  NormKernel(const Library& library, const BatchNorm& op, const Request& request)
      : OpKernel(library, op, request),
        lone_value_(library.device().id, op, request, loops::NormSweeps<float>::plain(library.device().id)),
        batch_(op.input, request.scalar),
        channel_(describe(1, {op.input.channels})),
        mode_(library.options().deterministic ? CUDNN_BATCHNORM_SPATIAL : CUDNN_BATCHNORM_SPATIAL_PERSISTENT),
        planned_(request.weight_gradient ? spaces_for(mode_, request.slice) : Spaces{}) {}

  Needs needs() const override {
    const Index unwanted_dx = request_.input_gradient == Write::skip
                                  ? bytes_of(request_.scalar, request_.slice * op_.input.size())
                                  : 0;
    const Needs own{.state_bytes = rows_bytes() + planned_.reserve,
                    .workspace_bytes = planned_.work + unwanted_dx};
    return {.state_bytes = std::max(own.state_bytes, lone_value_.needs().state_bytes),
            .workspace_bytes = std::max(own.workspace_bytes, lone_value_.needs().workspace_bytes),
            .backward_reads_outputs = op_.relu};
  }

  void forward(const Call& call) override {
    if (goes_to_loops(call)) return lone_value_.forward(call);
    const Tensors<void> t(call);
    const cudnnTensorDescriptor_t batch = batch_(call.samples);
    if (request_.weight_gradient) {
      // With a factor of 1, cuDNN's "running" statistics become the call's own. They must start finite.
      engine_.fill_zeros(call.state, bytes_of<float>(2 * pitch()));
      QUEUED(cudnnBatchNormalizationForwardTrainingEx, engine_.cudnn(), mode_for(call.samples), kNormAlone,
             &kOne, &kZero, batch, t.x, nullptr, nullptr, batch, t.y, channel_.get(), t.w, t.b, 1,
             row(call, kMean), row(call, kVariance), op_.epsilon, row(call, kSavedMean),
             row(call, kSavedInverse), nullptr, call.workspace, planned_.work, call.state + rows_bytes(),
             planned_.reserve);
    } else {
      QUEUED(cudnnBatchNormalizationForwardInference, engine_.cudnn(), CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero,
             batch, t.x, batch, t.y, channel_.get(), t.w, t.b, call.parameters[2].value,
             call.parameters[3].value, op_.epsilon);
    }
    if (op_.relu) engine_.relu(batch, t.y, t.y);
  }

  /// One call of cuDNN's gives both gradients.
  void weight_gradient(const Call& call) override {
    if (goes_to_loops(call)) {
      lone_value_.begin_backward(call);
      return lone_value_.weight_gradient(call);
    }
    const Tensors<void> t(call);
    const cudnnTensorDescriptor_t batch = batch_(call.samples);
    if (op_.relu) engine_.relu_backward(batch, t.y, t.dy, t.dy, false);
    void* dx =
        request_.input_gradient == Write::skip ? static_cast<void*>(call.workspace + planned_.work) : t.dx;
    QUEUED(cudnnBatchNormalizationBackwardEx, engine_.cudnn(), mode_for(call.samples), kNormAlone, &kOne,
           keep_if(add_), &kOne, keep_if(!call.first_slice), batch, t.x, nullptr, nullptr, batch, t.dy,
           nullptr, nullptr, batch, dx, channel_.get(), t.w, nullptr, t.dw, t.db, op_.epsilon,
           row(call, kSavedMean), row(call, kSavedInverse), nullptr, call.workspace, planned_.work,
           call.state + rows_bytes(), planned_.reserve);
    const float& share =
        *shares_.insert(static_cast<float>(call.samples) / static_cast<float>(call.batch)).first;
    for (const Row statistic : {kMean, kVariance}) {
      QUEUED(cudnnAddTensor, engine_.cudnn(), &share, channel_.get(), row(call, statistic),
             keep_if(!call.first_slice), channel_.get(), call.parameters[2 + statistic].gradient);
    }
  }

  void data_gradient(const Call& call) override {
    if (goes_to_loops(call)) lone_value_.data_gradient(call);
  }

 private:
  enum Row : std::uint8_t { kMean, kVariance, kSavedMean, kSavedInverse, kRows };

  struct Spaces {
    Index work = 0, reserve = 0;
  };

  Spaces spaces_for(cudnnBatchNormMode_t mode, Index samples) {
    const cudnnTensorDescriptor_t batch = batch_(samples);
    std::size_t forward = 0, backward = 0, reserve = 0;
    CHECKED(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, engine_.cudnn(), mode, kNormAlone,
            batch, nullptr, batch, channel_.get(), nullptr, &forward);
    CHECKED(cudnnGetBatchNormalizationBackwardExWorkspaceSize, engine_.cudnn(), mode, kNormAlone, batch,
            batch, batch, nullptr, batch, channel_.get(), nullptr, &backward);
    CHECKED(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, engine_.cudnn(), mode, kNormAlone, nullptr,
            batch, &reserve);
    return {round_up(static_cast<Index>(std::max(forward, backward)), Arena::kAlignment),
            static_cast<Index>(reserve)};
  }

  /// The persistent kernels are the fast ones for channels-last tensors. The others need no space of their
  /// own.
  cudnnBatchNormMode_t mode_for(Index samples) {
    if (!modes_.contains(samples)) {
      const Spaces needed = spaces_for(mode_, samples);
      modes_[samples] = needed.work <= planned_.work && needed.reserve <= planned_.reserve
                            ? mode_
                            : CUDNN_BATCHNORM_SPATIAL;
    }
    return modes_[samples];
  }

  Index rows_bytes() const { return round_up(bytes_of<float>(kRows * pitch()), Arena::kAlignment); }
  Index pitch() const { return round_up(op_.input.channels, 4); }
  float* row(const Call& call, Row which) const { return array_at<float>(call.state, 0) + which * pitch(); }

  bool goes_to_loops(const Call& call) const {
    const bool lone = request_.weight_gradient && call.samples * op_.input.pixels() == 1;
    if (lone) engine_.wait();
    return lone;
  }

  loops::BatchNormKernel<float> lone_value_;
  BatchDescriptors batch_;
  Owned<cudnnTensorDescriptor_t> channel_;
  cudnnBatchNormMode_t mode_;
  Spaces planned_;
  std::map<Index, cudnnBatchNormMode_t> modes_;
  std::set<float> shares_;  // A queued call reads its factor later.
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Library& library, const BatchNorm& op, const Request& request) {
  const bool frozen = request.backward() &&
                      !(request.training && request.weight_gradient);  // cuDNN has no such backward pass.
  const bool needs_loops =
      op.input.pixels() == 1 && request.scalar == Scalar::bfloat16;  // Which lacks that type.
  return frozen || needs_loops || op.epsilon < CUDNN_BN_MIN_EPSILON
             ? nullptr
             : std::make_unique<NormKernel>(library, op, request);
}

}  // namespace pragmanet::cudnn
