// Every layer but convolution and batch norm.
#include "backend/cudnn/library.hpp"
#include "backend/loops/backend.hpp"

namespace pragmanet::cudnn {
namespace {

template <class Op>
class LibraryKernel : public OpKernel<Op, const Library&> {
 public:
  using OpKernel<Op, const Library&>::OpKernel;

  Kernel::Needs needs() const override { return {}; }  // cuDNN reads both.

 protected:
  BatchDescriptors input_{this->op_.input}, output_{this->op_.output()};
};

using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                            const void*, cudaDataType, int, const void*, cudaDataType, int, const void*,
                            void*, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);

/// x is [N][I], w is [O][I] and y is [N][O]. cuBLAS is column-major, and so sees each of them transposed.
class DenseKernel final : public LibraryKernel<Dense> {
 public:
  using LibraryKernel::LibraryKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    multiply(CUBLAS_OP_T, CUBLAS_OP_N, op_.outputs, call.samples, op_.input.size(), t.w, t.x, t.y, false);
    if (op_.bias) engine_.add_bias(output_(1), t.b, output_(call.samples), t.y);
    engine_.activate(op_.activation, output_(call.samples), call.samples * op_.outputs, t.y);
  }

  void begin_backward(const Call& call) override {
    const Tensors<float> t(call);
    engine_.activation_gradient(op_.activation, output_(call.samples), call.samples * op_.outputs, t.y, t.dy);
  }

  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    multiply(CUBLAS_OP_N, CUBLAS_OP_T, op_.input.size(), op_.outputs, call.samples, t.x, t.dy, t.dw,
             !call.first_slice);
    if (op_.bias) engine_.bias_gradient(call.samples, op_.outputs, t.dy, t.db, !call.first_slice);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    multiply(CUBLAS_OP_N, CUBLAS_OP_N, op_.input.size(), call.samples, op_.outputs, t.w, t.dy, t.dx, add_);
  }

 private:
  /// c [m, n] = a [m, k] * b [k, n], with no gaps in any of them.
  void multiply(cublasOperation_t a_form, cublasOperation_t b_form, Index m, Index n, Index k, const float* a,
                const float* b, float* c, bool add) const {
    constexpr std::array kByPrecision{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32,
                                      CUBLAS_COMPUTE_32F_FAST_16BF};
    // Its overload for old programs takes the kind of arithmetic as a data type.
    const auto gemm = static_cast<Gemm*>(cublasGemmEx);
    enqueue("cublasGemmEx", gemm, engine_.cublas(), a_form, b_form, m, n, k, &kOne, a, CUDA_R_32F,
            a_form == CUBLAS_OP_N ? m : k, b, CUDA_R_32F, b_form == CUBLAS_OP_N ? k : n, keep_if(add), c,
            CUDA_R_32F, m, kByPrecision.at(static_cast<std::size_t>(engine_.options().precision)),
            CUBLAS_GEMM_DEFAULT);
  }
};

template <class Pool>
class PoolKernel final : public OpKernel<Pool, const Library&> {
 public:
  PoolKernel(const Library& library, const Pool& op, const Request& request, const Axes& axes,
             cudnnPoolingMode_t mode)
      : OpKernel<Pool, const Library&>(library, op, request),
        input_(op.input, axes.volume),
        output_(op.output(), axes.volume) {
    cudnnPoolingDescriptor_t pooling = nullptr;
    CHECKED(cudnnCreatePoolingDescriptor, &pooling);
    pooling_.reset(pooling, cudnnDestroyPoolingDescriptor);
    CHECKED(cudnnSetPoolingNdDescriptor, pooling, mode, CUDNN_PROPAGATE_NAN, axes.sizes.size(),
            axes.sizes.data(), axes.paddings.data(), axes.strides.data());
  }

  static std::unique_ptr<Kernel> plan(const Library& library, const Pool& op, const Request& request,
                                      cudnnPoolingMode_t mode) {
    const Axes axes(op.input, op.window);
    return axes.even ? std::make_unique<PoolKernel>(library, op, request, axes, mode) : nullptr;
  }

  Kernel::Needs needs() const override { return {}; }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    QUEUED(cudnnPoolingForward, this->engine_.cudnn(), pooling_.get(), &kOne, input_(call.samples), t.x,
           &kZero, output_(call.samples), t.y);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const cudnnTensorDescriptor_t x = input_(call.samples), y = output_(call.samples);
    QUEUED(cudnnPoolingBackward, this->engine_.cudnn(), pooling_.get(), &kOne, y, t.y, y, t.dy, x, t.x,
           keep_if(this->add_), x, t.dx);
  }

 private:
  BatchDescriptors input_, output_;
  Owned<cudnnPoolingDescriptor_t> pooling_;
};

class LrnKernel final : public LibraryKernel<Lrn> {
 public:
  LrnKernel(const Library& library, const Lrn& op, const Request& request)
      : LibraryKernel(library, op, request) {
    cudnnLRNDescriptor_t lrn = nullptr;
    CHECKED(cudnnCreateLRNDescriptor, &lrn);
    lrn_.reset(lrn, cudnnDestroyLRNDescriptor);
    CHECKED(cudnnSetLRNDescriptor, lrn, op.size, op.alpha, op.beta, op.k);
  }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    const cudnnTensorDescriptor_t batch = input_(call.samples);
    QUEUED(cudnnLRNCrossChannelForward, engine_.cudnn(), lrn_.get(), CUDNN_LRN_CROSS_CHANNEL_DIM1, &kOne,
           batch, t.x, &kZero, batch, t.y);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const cudnnTensorDescriptor_t batch = input_(call.samples);
    QUEUED(cudnnLRNCrossChannelBackward, engine_.cudnn(), lrn_.get(), CUDNN_LRN_CROSS_CHANNEL_DIM1, &kOne,
           batch, t.y, batch, t.dy, batch, t.x, keep_if(add_), batch, t.dx);
  }

 private:
  Owned<cudnnLRNDescriptor_t> lrn_;
};

class ReluKernel final : public LibraryKernel<Activate> {
 public:
  using LibraryKernel::LibraryKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    engine_.relu(output_(call.samples), t.x, t.y);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    engine_.relu_backward(output_(call.samples), t.y, t.dy, t.dx, add_);
  }
};

/// cuDNN has no loss, so whatever reads the labels is ours.
class SoftmaxKernel final : public LibraryKernel<SoftmaxLoss> {
 public:
  using LibraryKernel::LibraryKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    QUEUED(cudnnSoftmaxForward, engine_.cudnn(), CUDNN_SOFTMAX_LOG, CUDNN_SOFTMAX_MODE_INSTANCE, &kOne,
           input_(call.samples), t.x, &kZero, output_(call.samples), t.y);
    engine_.wait();
    loops::losses_from_logarithms(engine_.device().id, op_.input.size(), call.samples, t.labels, t.y,
                                  t.losses);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    loops::softmax_backward(engine_.device().id, op_.input.size(), 0.0F, call.samples, call.batch, t.y,
                            t.labels, t.dx, add_);
  }
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Library& library, const Dense& op, const Request& request) {
  return std::make_unique<DenseKernel>(library, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Library& library, const MaxPool& op, const Request& request) {
  return PoolKernel<MaxPool>::plan(
      library, op, request,
      library.options().deterministic ? CUDNN_POOLING_MAX_DETERMINISTIC : CUDNN_POOLING_MAX);
}

std::unique_ptr<Kernel> plan_kernel(const Library& library, const AveragePool& op, const Request& request) {
  return PoolKernel<AveragePool>::plan(library, op, request,
                                       op.counts_padding ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                                         : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING);
}

std::unique_ptr<Kernel> plan_kernel(const Library& library, const Lrn& op, const Request& request) {
  const bool within_limits =
      op.size <= CUDNN_LRN_MAX_N && op.k >= CUDNN_LRN_MIN_K && op.beta >= CUDNN_LRN_MIN_BETA;
  return within_limits ? std::make_unique<LrnKernel>(library, op, request) : nullptr;
}

std::unique_ptr<Kernel> plan_kernel(const Library& library, const Activate& op, const Request& request) {
  return op.activation == Activation::relu ? std::make_unique<ReluKernel>(library, op, request) : nullptr;
}

std::unique_ptr<Kernel> plan_kernel(const Library& library, const SoftmaxLoss& op, const Request& request) {
  return op.smoothing == 0 ? std::make_unique<SoftmaxKernel>(library, op, request) : nullptr;
}

}  // namespace pragmanet::cudnn
