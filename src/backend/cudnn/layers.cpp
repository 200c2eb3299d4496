// Every layer but convolution.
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
    library_.add_bias(output_(1), t.b, output_(call.samples), t.y);
    if (op_.activation == Activation::relu) library_.relu(output_(call.samples), t.y, t.y);
  }

  void begin_backward(const Call& call) override {
    const Tensors<float> t(call);
    if (op_.activation == Activation::relu)
      library_.relu_backward(output_(call.samples), t.y, t.dy, t.dy, false);
  }

  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    multiply(CUBLAS_OP_N, CUBLAS_OP_T, op_.input.size(), op_.outputs, call.samples, t.x, t.dy, t.dw,
             !call.first_slice);
    library_.bias_gradient(output_(call.samples), t.dy, output_(1), t.db, !call.first_slice);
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

class PoolKernel final : public LibraryKernel<MaxPool> {
 public:
  PoolKernel(const Library& library, const MaxPool& op, const Request& request)
      : LibraryKernel(library, op, request) {
    cudnnPoolingDescriptor_t pooling = nullptr;
    CHECKED(cudnnCreatePoolingDescriptor, &pooling);
    pooling_.reset(pooling, cudnnDestroyPoolingDescriptor);
    const auto [size, stride, padding] = op.window;
    CHECKED(cudnnSetPooling2dDescriptor, pooling,
            library.options().deterministic ? CUDNN_POOLING_MAX_DETERMINISTIC : CUDNN_POOLING_MAX,
            CUDNN_PROPAGATE_NAN, size, size, padding, padding, stride, stride);
  }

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
  Owned<cudnnPoolingDescriptor_t> pooling_;
};

class ReluKernel final : public LibraryKernel<Relu> {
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
    loops::softmax_backward(library_.device().id, op_.input.size(), call.samples, call.batch, t.y, t.labels,
                            t.dx, add_);
  }
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Library& library, const Dense& op, const Request& request) {
  return std::make_unique<DenseKernel>(library, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Library& library, const MaxPool& op, const Request& request) {
  return std::make_unique<PoolKernel>(library, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Library& library, const Relu& op, const Request& request) {
  return std::make_unique<ReluKernel>(library, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Library& library, const SoftmaxLoss& op, const Request& request) {
  return std::make_unique<SoftmaxKernel>(library, op, request);
}

}  // namespace pragmanet::cudnn
