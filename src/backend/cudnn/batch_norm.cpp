#include "backend/batch_norm.hpp"

#include "backend/cudnn/kernels.hpp"

namespace pragmanet::cudnn {
namespace {

constexpr cudnnBatchNormMode_t kMode = CUDNN_BATCHNORM_SPATIAL;

/// A call in which a channel has only one value has no variance, and goes to `loops`.
class NormKernel final : public Kernel {
 public:
  NormKernel(const Library& library, const BatchNorm& op, const Request& request)
      : library_(library),
        op_(op),
        request_(request),
        lone_value_(library.device().id, op, request, NormSweeps<float>::plain(library.device().id)),
        batch_(op.input),
        channel_(describe(1, {op.input.channels})) {}

  Needs needs() const override {
    const Needs own{.state_bytes = bytes_of<float>(kRows * pitch()),
                    .workspace_bytes = request_.input_gradient == Write::skip
                                           ? bytes_of<float>(request_.slice * op_.input.size())
                                           : 0};
    return {.state_bytes = std::max(own.state_bytes, lone_value_.needs().state_bytes),
            .workspace_bytes = std::max(own.workspace_bytes, lone_value_.needs().workspace_bytes),
            .backward_reads_outputs = op_.relu};
  }

  void forward(const Call& call) override {
    if (goes_to_loops(call)) return lone_value_.forward(call);
    const Tensors<float> t(call);
    const cudnnTensorDescriptor_t batch = batch_(call.samples);
    if (request_.weight_gradient) {
      // With a factor of 1, cuDNN's "running" statistics become the call's own. They must start finite.
      library_.fill_zeros(call.state, bytes_of<float>(2 * pitch()));
      CHECKED(cudnnBatchNormalizationForwardTraining, library_.cudnn(), kMode, &kOne, &kZero, batch, t.x,
              batch, t.y, channel_.get(), t.w, t.b, 1, row(call, kMean), row(call, kVariance), op_.epsilon,
              row(call, kSavedMean), row(call, kSavedInverse));
    } else {
      CHECKED(cudnnBatchNormalizationForwardInference, library_.cudnn(), kMode, &kOne, &kZero, batch, t.x,
              batch, t.y, channel_.get(), t.w, t.b, call.parameters[2].value, call.parameters[3].value,
              op_.epsilon);
    }
    if (op_.relu) library_.relu(batch, t.y, t.y);
  }

  /// One call of cuDNN's gives both gradients.
  void weight_gradient(const Call& call) override {
    if (goes_to_loops(call)) {
      lone_value_.begin_backward(call);
      return lone_value_.weight_gradient(call);
    }
    const Tensors<float> t(call);
    const cudnnTensorDescriptor_t batch = batch_(call.samples);
    if (op_.relu) library_.relu_backward(batch, t.y, t.dy, t.dy, false);
    void* dx = request_.input_gradient == Write::skip ? static_cast<void*>(call.workspace) : t.dx;
    CHECKED(cudnnBatchNormalizationBackward, library_.cudnn(), kMode, &kOne,
            keep_if(request_.input_gradient == Write::add), &kOne, keep_if(!call.first_slice), batch, t.x,
            batch, t.dy, batch, dx, channel_.get(), t.w, t.dw, t.db, op_.epsilon, row(call, kSavedMean),
            row(call, kSavedInverse));
    const float share = static_cast<float>(call.samples) / static_cast<float>(call.batch);
    for (const Row statistic : {kMean, kVariance}) {
      CHECKED(cudnnAddTensor, library_.cudnn(), &share, channel_.get(), row(call, statistic),
              keep_if(!call.first_slice), channel_.get(), call.parameters[2 + statistic].gradient);
    }
  }

  void data_gradient(const Call& call) override {
    if (goes_to_loops(call)) lone_value_.data_gradient(call);
  }

 private:
  enum Row : std::uint8_t { kMean, kVariance, kSavedMean, kSavedInverse, kRows };

  Index pitch() const { return round_up(op_.input.channels, 4); }
  float* row(const Call& call, Row which) const { return array_at<float>(call.state, 0) + which * pitch(); }

  bool goes_to_loops(const Call& call) const {
    const bool lone = request_.weight_gradient && call.samples * op_.input.pixels() == 1;
    if (lone) library_.wait();
    return lone;
  }

  const Library& library_;
  BatchNorm op_;
  Request request_;
  BatchNormKernel<float> lone_value_;
  BatchDescriptors batch_;
  Owned<cudnnTensorDescriptor_t> channel_;
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Library& library, const BatchNorm& op, const Request& request) {
  const bool frozen = request.backward() &&
                      !(request.training && request.weight_gradient);  // cuDNN has no such backward pass.
  return frozen || op.epsilon < CUDNN_BN_MIN_EPSILON ? nullptr
                                                     : std::make_unique<NormKernel>(library, op, request);
}

}  // namespace pragmanet::cudnn
