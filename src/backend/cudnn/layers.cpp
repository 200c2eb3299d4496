// Every layer but convolution and batch norm.
#include "backend/cudnn/kernels.hpp"
#include "backend/loops/kernels.hpp"

namespace pragmanet::cudnn {
namespace {

template <class Op>
class LibraryKernel : public Kernel {
 public:
  LibraryKernel(const Library& library, const Op& op, const Request& request)
      : library_(library),
        op_(op),
        add_(request.input_gradient == Write::add),
        input_(op.input),
        output_(op.output()) {}

  Needs needs() const override { return {}; }

 protected:
  const Library& library_;
  Op op_;
  bool add_;
  BatchDescriptors input_, output_;
};

/// x is [N][I], w is [O][I] and y is [N][O]. cuBLAS is column-major, and so sees each of them transposed.
class DenseKernel final : public LibraryKernel<Dense> {
 public:
  using LibraryKernel::LibraryKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    multiply(CUBLAS_OP_T, CUBLAS_OP_N, op_.outputs, call.samples, op_.input.size(), t.w, t.x, t.y, false);
    if (op_.bias) library_.add_bias(output_(1), t.b, output_(call.samples), t.y);
    library_.activate(op_.activation, output_(call.samples), call.samples * op_.outputs, t.y);
  }

  void begin_backward(const Call& call) override {
    const Tensors<float> t(call);
    library_.deactivate(op_.activation, output_(call.samples), call.samples * op_.outputs, t.y, t.dy);
  }

  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    multiply(CUBLAS_OP_N, CUBLAS_OP_T, op_.input.size(), op_.outputs, call.samples, t.x, t.dy, t.dw,
             !call.first_slice);
    if (op_.bias) library_.bias_gradient(output_(call.samples), t.dy, output_(1), t.db, !call.first_slice);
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
    CHECKED(cublasGemmEx, library_.cublas(), a_form, b_form, m, n, k, &kOne, a, CUDA_R_32F,
            a_form == CUBLAS_OP_N ? m : k, b, CUDA_R_32F, b_form == CUBLAS_OP_N ? k : n, keep_if(add), c,
            CUDA_R_32F, m, kByPrecision[static_cast<std::size_t>(library_.options().precision)],
            CUBLAS_GEMM_DEFAULT);
  }
};

template <class Pool>
class PoolKernel final : public Kernel {
 public:
  PoolKernel(const Library& library, const Pool& op, const Request& request, const Axes& axes,
             cudnnPoolingMode_t mode)
      : library_(library),
        add_(request.input_gradient == Write::add),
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

  Needs needs() const override { return {}; }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    CHECKED(cudnnPoolingForward, library_.cudnn(), pooling_.get(), &kOne, input_(call.samples), t.x, &kZero,
            output_(call.samples), t.y);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const cudnnTensorDescriptor_t x = input_(call.samples), y = output_(call.samples);
    CHECKED(cudnnPoolingBackward, library_.cudnn(), pooling_.get(), &kOne, y, t.y, y, t.dy, x, t.x,
            keep_if(add_), x, t.dx);
  }

 private:
  const Library& library_;
  bool add_;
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
    CHECKED(cudnnLRNCrossChannelForward, library_.cudnn(), lrn_.get(), CUDNN_LRN_CROSS_CHANNEL_DIM1, &kOne,
            batch, t.x, &kZero, batch, t.y);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const cudnnTensorDescriptor_t batch = input_(call.samples);
    CHECKED(cudnnLRNCrossChannelBackward, library_.cudnn(), lrn_.get(), CUDNN_LRN_CROSS_CHANNEL_DIM1, &kOne,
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
    library_.relu(output_(call.samples), t.x, t.y);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    library_.relu_backward(output_(call.samples), t.y, t.dy, t.dx, add_);
  }
};

/// cuDNN has no loss, so whatever reads the labels is ours.
class SoftmaxKernel final : public LibraryKernel<SoftmaxLoss> {
 public:
  using LibraryKernel::LibraryKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    CHECKED(cudnnSoftmaxForward, library_.cudnn(), CUDNN_SOFTMAX_LOG, CUDNN_SOFTMAX_MODE_INSTANCE, &kOne,
            input_(call.samples), t.x, &kZero, output_(call.samples), t.y);
    library_.wait();
    loops::losses_from_logarithms(library_.device().id, op_.input.size(), call.samples, t.labels, t.y,
                                  t.losses);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    loops::softmax_backward(library_.device().id, op_.input.size(), 0.0F, call.samples, call.batch, t.y,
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
