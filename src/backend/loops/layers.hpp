// The kernel of each operation: which loop nests its passes call. Only backend.cpp includes this.
#pragma once

#include "backend/chance.hpp"
#include "backend/kernel.hpp"
#include "backend/loops/kernels.hpp"
#include "device/memory.hpp"

namespace pragmanet::loops {

/// What every kernel here remembers of its plan.
template <class Op>
class PlannedLoops : public Kernel {
 public:
  PlannedLoops(const Device& device, Op op, const Request& request)
      : device_(device.id),
        op_(std::move(op)),
        request_(request),
        add_(request.input_gradient == Write::add) {}

  Needs needs() const override { return {}; }

 protected:
  Index outputs(const Call& call) const { return call.samples * op_.output().size(); }

  template <class T>
  void undo(Activation activation, const Call& call) const {
    const Tensors<T> t(call);
    if (activation != Activation::none)
      activation_backward(device_, activation, outputs(call), t.y, t.dy, t.dy, false);
  }

  int device_;
  Op op_;
  Request request_;
  bool add_;
};

template <class T, class Op>
class LoopsKernel;

template <class T>
class LoopsKernel<T, Conv> final : public PlannedLoops<Conv> {
 public:
  using PlannedLoops::PlannedLoops;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    conv_forward(device_, op_, call.samples, t.x, t.w, t.b, t.y);
  }
  void begin_backward(const Call& call) override { undo<T>(op_.activation, call); }
  void weight_gradient(const Call& call) override {
    const Tensors<T> t(call);
    conv_weight_gradient(device_, op_, call.samples, t.x, t.dy, t.dw, !call.first_slice);
    if (op_.bias) bias_gradient(device_, op_.output(), call.samples, t.dy, t.db, !call.first_slice);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    conv_data_gradient(device_, op_, call.samples, t.w, t.dy, t.dx, add_);
  }
};

template <class T>
class LoopsKernel<T, Dense> final : public PlannedLoops<Dense> {
 public:
  using PlannedLoops::PlannedLoops;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    dense_forward(device_, op_, call.samples, t.x, t.w, t.b, t.y);
  }
  void begin_backward(const Call& call) override { undo<T>(op_.activation, call); }
  void weight_gradient(const Call& call) override {
    const Tensors<T> t(call);
    dense_weight_gradient(device_, op_, call.samples, t.x, t.dy, t.dw, !call.first_slice);
    if (op_.bias) bias_gradient(device_, op_.output(), call.samples, t.dy, t.db, !call.first_slice);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    dense_data_gradient(device_, op_, call.samples, t.w, t.dy, t.dx, add_);
  }
};

template <class T>
class LoopsKernel<T, MaxPool> final : public PlannedLoops<MaxPool> {
 public:
  using PlannedLoops::PlannedLoops;

  Needs needs() const override {
    return kReadsNeither.with_state(bytes_of<std::int32_t>(request_.slice * op_.output().size()));
  }
  void forward(const Call& call) override {
    const Tensors<T> t(call);
    pool_forward(device_, op_, call.samples, t.x, t.y, array_at<std::int32_t>(call.state, 0));
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    pool_backward(device_, op_, call.samples, array_at<std::int32_t>(call.state, 0), t.dy, t.dx, add_);
  }
};

template <class T>
class LoopsKernel<T, AveragePool> final : public PlannedLoops<AveragePool> {
 public:
  using PlannedLoops::PlannedLoops;

  Needs needs() const override { return kReadsNeither; }
  void forward(const Call& call) override {
    const Tensors<T> t(call);
    average_forward(device_, op_, call.samples, t.x, t.y);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    average_backward(device_, op_, call.samples, t.dy, t.dx, add_);
  }
};

template <class T>
class LoopsKernel<T, Activate> final : public PlannedLoops<Activate> {
 public:
  using PlannedLoops::PlannedLoops;

  Needs needs() const override { return {.backward_reads_inputs = false}; }
  void forward(const Call& call) override {
    const Tensors<T> t(call);
    activation_forward(device_, op_.activation, outputs(call), t.x, t.y);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    activation_backward(device_, op_.activation, outputs(call), t.y, t.dy, t.dx, add_);
  }
};

template <class T>
class LoopsKernel<T, Rescale> final : public PlannedLoops<Rescale> {
 public:
  LoopsKernel(const Device& device, const Rescale& op, const Request& request)
      : PlannedLoops(device, op, request),
        scale_(upload(device, op.scale)),
        shift_(upload(device, op.shift)) {}

  Needs needs() const override { return {.backward_reads_inputs = false}; }
  void forward(const Call& call) override {
    const Tensors<T> t(call);
    rescale_forward(device_, op_, call.samples, scale_.data<float>(), shift_.data<float>(), t.x, t.y);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    rescale_backward(device_, op_, call.samples, scale_.data<float>(), t.y, t.dy, t.dx, add_);
  }

 private:
  Buffer scale_, shift_;
};

template <class T>
class LoopsKernel<T, Pad> final : public PlannedLoops<Pad> {
 public:
  using PlannedLoops::PlannedLoops;

  Needs needs() const override { return kReadsNeither; }
  void forward(const Call& call) override {
    pad_forward(device_, op_, call.samples, Tensors<T>(call).x, Tensors<T>(call).y);
  }
  void data_gradient(const Call& call) override {
    pad_backward(device_, op_, call.samples, Tensors<T>(call).dy, Tensors<T>(call).dx, add_);
  }
};

template <class T>
class LoopsKernel<T, Lrn> final : public PlannedLoops<Lrn> {
 public:
  using PlannedLoops::PlannedLoops;

  Needs needs() const override { return {.state_bytes = bytes_of<T>(request_.slice * op_.input.size())}; }
  void forward(const Call& call) override {
    const Tensors<T> t(call);
    lrn_forward(device_, op_, call.samples, t.x, t.y, array_at<T>(call.state, 0));
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    lrn_backward(device_, op_, call.samples, t.x, t.y, array_at<T>(call.state, 0), t.dy, t.dx, add_);
  }
};

template <class T>
class LoopsKernel<T, Dropout> final : public PlannedLoops<Dropout> {
 public:
  using PlannedLoops::PlannedLoops;

  Needs needs() const override { return kReadsNeither; }
  void forward(const Call& call) override { mask(call, Tensors<T>(call).x, Tensors<T>(call).y, false); }
  void data_gradient(const Call& call) override {
    mask(call, Tensors<T>(call).dy, Tensors<T>(call).dx, add_);
  }

 private:
  void mask(const Call& call, const T* from, T* to, bool add) const {
    const DropoutMask mask(op_, request_.training, call);
    dropout<T>(device_, mask.key, mask.threshold, mask.first, mask.scale, outputs(call), from, to, add);
  }
};

template <class T>
class LoopsKernel<T, Join> final : public PlannedLoops<Join> {
 public:
  using PlannedLoops::PlannedLoops;

  Needs needs() const override {
    return {.backward_reads_inputs = false, .backward_reads_outputs = op_.relu};
  }
  void forward(const Call& call) override {
    const Tensors<T> t(call);
    for (Index i = 0; i < op_.count; ++i) {
      scale<T>(device_, outputs(call), join_weight(op_, request_.training, call, i), call.input<T>(i), t.y,
               i > 0);
    }
    if (op_.relu) activation_forward(device_, Activation::relu, outputs(call), t.y, t.y);
  }
  void begin_backward(const Call& call) override {
    undo<T>(op_.relu ? Activation::relu : Activation::none, call);
  }
  void data_gradient(const Call& call) override {
    for (Index i = 0; i < op_.count; ++i) {
      if (request_.gradient_of(i) == Write::skip) continue;
      scale<T>(device_, outputs(call), join_weight(op_, request_.training, call, i), Tensors<T>(call).dy,
               call.input_gradient<T>(i), request_.gradient_of(i) == Write::add);
    }
  }
};

template <class T>
class LoopsKernel<T, Multiply> final : public PlannedLoops<Multiply> {
 public:
  using PlannedLoops::PlannedLoops;

  Needs needs() const override { return {.backward_reads_outputs = false}; }
  void forward(const Call& call) override {
    multiply(device_, op_, call.samples, Tensors<T>(call).x, call.input<T>(1), Tensors<T>(call).y, false);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    if (request_.input_gradient != Write::skip)
      multiply(device_, op_, call.samples, t.dy, call.input<T>(1), t.dx, add_);
    if (request_.gradient_of(1) == Write::skip) return;
    factors_gradient(device_, op_, call.samples, t.x, t.dy, call.input_gradient<T>(1),
                     request_.gradient_of(1) == Write::add);
  }
};

template <class T>
class LoopsKernel<T, Concat> final : public PlannedLoops<Concat> {
 public:
  using PlannedLoops::PlannedLoops;

  Needs needs() const override { return kReadsNeither; }
  void forward(const Call& call) override {
    for (Index i = 0, first = 0; i < std::ssize(op_.channels); first += op_.channels[i++]) {
      copy_columns(device_, call.samples * op_.input.pixels(), op_.channels[i], call.input<T>(i),
                   op_.channels[i], Tensors<T>(call).y + first, op_.output().channels, false);
    }
  }
  void data_gradient(const Call& call) override {
    for (Index i = 0, first = 0; i < std::ssize(op_.channels); first += op_.channels[i++]) {
      if (request_.gradient_of(i) == Write::skip) continue;
      copy_columns<T>(device_, call.samples * op_.input.pixels(), op_.channels[i],
                      Tensors<T>(call).dy + first, op_.output().channels, call.input_gradient<T>(i),
                      op_.channels[i], request_.gradient_of(i) == Write::add);
    }
  }
};

template <class T>
class LoopsKernel<T, Embedding> final : public PlannedLoops<Embedding> {
 public:
  using PlannedLoops::PlannedLoops;

  Needs needs() const override { return {.backward_reads_outputs = false}; }
  void forward(const Call& call) override {
    const Tensors<T> t(call);
    embedding_forward(device_, op_, call.samples, t.x, t.w, t.y);
  }
  void weight_gradient(const Call& call) override {
    const Tensors<T> t(call);
    embedding_gradient(device_, op_, call.samples, t.x, t.dy, t.dw, !call.first_slice);
  }
};

template <class T>
class LoopsKernel<T, SoftmaxLoss> final : public PlannedLoops<SoftmaxLoss> {
 public:
  using PlannedLoops::PlannedLoops;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    softmax_forward(device_, op_.input.size(), smoothing(), call.samples, t.x, t.labels, t.y, t.losses);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    softmax_backward(device_, op_.input.size(), smoothing(), call.samples, call.batch, t.y, t.labels, t.dx,
                     add_);
  }

 private:
  T smoothing() const { return request_.training ? T(op_.smoothing) : 0; }
};

template <class T>
class LoopsKernel<T, DistanceLoss> final : public PlannedLoops<DistanceLoss> {
 public:
  using PlannedLoops::PlannedLoops;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    distance_forward(device_, op_, call.samples, t.x, call.input<T>(1), t.y, t.losses);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    distance_backward(device_, op_, call.samples, call.batch, t.x, call.input<T>(1), t.dx, add_);
  }
};

}  // namespace pragmanet::loops
