#include "backend/loops/backend.hpp"

#include "backend/loops/kernels.hpp"
#include "device/memory.hpp"

namespace pragmanet::loops {
namespace {

/// What every kernel here remembers of its plan.
template <class Op>
class PlannedLoops : public Kernel {
 public:
  PlannedLoops(int device, const Op& op, const Request& request)
      : device_(device), op_(op), slice_(request.slice), add_(request.input_gradient == Write::add) {}

  Needs needs() const override { return {}; }

 protected:
  int device_;
  Op op_;
  Index slice_;
  bool add_;
};

template <class T, class Op>
void undo_activation(int device, const Op& op, const Call& call) {
  if (op.activation == Activation::none) return;
  const Tensors<T> t(call);
  relu_backward(device, call.samples * op.output().size(), t.y, t.dy, t.dy, false);
}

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
  void begin_backward(const Call& call) override { undo_activation<T>(device_, op_, call); }
  void weight_gradient(const Call& call) override {
    const Tensors<T> t(call);
    conv_weight_gradient(device_, op_, call.samples, t.x, t.dy, t.dw, !call.first_slice);
    bias_gradient(device_, op_.output(), call.samples, t.dy, t.db, !call.first_slice);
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
  void begin_backward(const Call& call) override { undo_activation<T>(device_, op_, call); }
  void weight_gradient(const Call& call) override {
    const Tensors<T> t(call);
    dense_weight_gradient(device_, op_, call.samples, t.x, t.dy, t.dw, !call.first_slice);
    bias_gradient(device_, op_.output(), call.samples, t.dy, t.db, !call.first_slice);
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
    return {.state_bytes = bytes_of<std::int32_t>(slice_ * op_.output().size()),
            .backward_reads_inputs = false,
            .backward_reads_outputs = false};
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
class LoopsKernel<T, Relu> final : public PlannedLoops<Relu> {
 public:
  using PlannedLoops::PlannedLoops;

  Needs needs() const override { return {.backward_reads_inputs = false}; }
  void forward(const Call& call) override {
    const Tensors<T> t(call);
    relu_forward(device_, call.samples * op_.input.size(), t.x, t.y);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    relu_backward(device_, call.samples * op_.input.size(), t.y, t.dy, t.dx, add_);
  }
};

template <class T>
class LoopsKernel<T, SoftmaxLoss> final : public PlannedLoops<SoftmaxLoss> {
 public:
  using PlannedLoops::PlannedLoops;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    softmax_forward(device_, op_.input.size(), call.samples, t.x, t.labels, t.y, t.losses);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    softmax_backward(device_, op_.input.size(), call.samples, call.batch, t.y, t.labels, t.dx, add_);
  }
};

template <class T>
class LoopsUpdate final : public UpdateKernel {
 public:
  LoopsUpdate(int device, std::vector<UpdateRange> ranges) : device_(device), ranges_(std::move(ranges)) {}

  void update(const UpdateCall& call) override {
    for (const auto& [elements, decay] : ranges_) {
      sgd_update<T>(device_, elements.size(), call.rate, call.momentum, decay,
                    static_cast<const T*>(call.gradients) + elements.begin,
                    static_cast<T*>(call.velocity) + elements.begin,
                    static_cast<T*>(call.weights) + elements.begin);
    }
  }

 private:
  int device_;
  std::vector<UpdateRange> ranges_;
};

template <class T>
class LoopsBackend final : public Backend {
 public:
  explicit LoopsBackend(int device) : device_(device) {}

  std::string name() const override { return "loops"; }

  std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) override {
    const auto make = [&]<class Op>(const Op& op) -> std::unique_ptr<Kernel> {
      return std::make_unique<LoopsKernel<T, Op>>(device_, op, request);
    };
    return std::visit(make, run.front());
  }

  std::unique_ptr<UpdateKernel> plan_update(const std::vector<UpdateRange>& ranges) override {
    return std::make_unique<LoopsUpdate<T>>(device_, ranges);
  }

 private:
  int device_;
};

}  // namespace

template <class T>
std::shared_ptr<Backend> make_backend(const Device& device) {
  return std::make_shared<LoopsBackend<T>>(device.id);
}

template std::shared_ptr<Backend> make_backend<float>(const Device&);
template std::shared_ptr<Backend> make_backend<double>(const Device&);

}  // namespace pragmanet::loops
