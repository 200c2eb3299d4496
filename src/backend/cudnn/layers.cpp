// Every layer but the matrix products and batch norm.
#include "backend/cudnn/library.hpp"

namespace pragmanet::cudnn {
namespace {

template <class Op>
class LibraryKernel : public OpKernel<Op, const Library&> {
 public:
  using OpKernel<Op, const Library&>::OpKernel;

  Kernel::Needs needs() const override { return {}; }  // cuDNN reads both.

 protected:
  BatchDescriptors input_{this->op_.input, this->request_.scalar},
      output_{this->op_.output(), this->request_.scalar};
};

template <class Pool>
class PoolKernel final : public OpKernel<Pool, const Library&> {
 public:
  PoolKernel(const Library& library, const Pool& op, const Request& request, const Axes& axes,
             cudnnPoolingMode_t mode)
      : OpKernel<Pool, const Library&>(library, op, request),
        input_(op.input, request.scalar, axes.volume),
        output_(op.output(), request.scalar, axes.volume) {
    cudnnPoolingDescriptor_t pooling = nullptr;
    CHECKED(cudnnCreatePoolingDescriptor, &pooling);
    pooling_.reset(pooling, cudnnDestroyPoolingDescriptor);
    CHECKED(cudnnSetPoolingNdDescriptor, pooling, mode, CUDNN_PROPAGATE_NAN, axes.sizes.size(),
            axes.sizes.data(), axes.paddings.data(), axes.strides.data());
  }

  static std::unique_ptr<Kernel> plan(const Library& library, const Pool& op, const Request& request,
                                      cudnnPoolingMode_t mode) {
    const Axes axes(op.input, op.window);
    return axes.even && !op.window.is_dilated()
               ? std::make_unique<PoolKernel>(library, op, request, axes, mode)
               : nullptr;
  }

  Kernel::Needs needs() const override { return {}; }

  void forward(const Call& call) override {
    const Tensors<void> t(call);
    QUEUED(cudnnPoolingForward, this->engine_.cudnn(), pooling_.get(), &kOne, input_(call.samples), t.x,
           &kZero, output_(call.samples), t.y);
  }

  void data_gradient(const Call& call) override {
    const Tensors<void> t(call);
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
    const Tensors<void> t(call);
    const cudnnTensorDescriptor_t batch = input_(call.samples);
    QUEUED(cudnnLRNCrossChannelForward, engine_.cudnn(), lrn_.get(), CUDNN_LRN_CROSS_CHANNEL_DIM1, &kOne,
           batch, t.x, &kZero, batch, t.y);
  }

  void data_gradient(const Call& call) override {
    const Tensors<void> t(call);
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
    const Tensors<void> t(call);
    engine_.relu(output_(call.samples), t.x, t.y);
  }

  void data_gradient(const Call& call) override {
    const Tensors<void> t(call);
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

class ChannelSoftmaxKernel final : public LibraryKernel<ChannelSoftmax> {
 public:
  using LibraryKernel::LibraryKernel;

  void forward(const Call& call) override {
    const Tensors<void> t(call);
    const cudnnTensorDescriptor_t rows = rows_(call.samples * op_.input.pixels());
    QUEUED(cudnnSoftmaxForward, engine_.cudnn(), algorithm_, CUDNN_SOFTMAX_MODE_INSTANCE, &kOne, rows, t.x,
           &kZero, rows, t.y);
  }

  void data_gradient(const Call& call) override {
    const Tensors<void> t(call);
    const cudnnTensorDescriptor_t rows = rows_(call.samples * op_.input.pixels());
    QUEUED(cudnnSoftmaxBackward, engine_.cudnn(), algorithm_, CUDNN_SOFTMAX_MODE_INSTANCE, &kOne, rows, t.y,
           rows, t.dy, keep_if(add_), rows, t.dx);
  }

 private:
  BatchDescriptors rows_{{op_.input.channels}, request_.scalar};
  cudnnSoftmaxAlgorithm_t algorithm_ = op_.logarithm ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE;
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Library& library, const ChannelSoftmax& op,
                                    const Request& request) {
  return std::make_unique<ChannelSoftmaxKernel>(library, op, request);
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
  return op.smoothing == 0 && request.scalar == Scalar::float32
             ? std::make_unique<SoftmaxKernel>(library, op, request)
             : nullptr;
}

}  // namespace pragmanet::cudnn
