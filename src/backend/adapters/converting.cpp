#include "backend/adapters/adapters.hpp"

#include "backend/loops/backend.hpp"

namespace pragmanet {
namespace {

/// An input whose type isn't the kernel's.
struct Conversion {
  Index input;
  Index size;  ///< Of a sample.
  Write write;
  Index value = 0, gradient = 0;  ///< Where the kernel's own copies lie.
};

class ConvertingKernel final : public Kernel {
 public:
  ConvertingKernel(std::unique_ptr<Kernel> kernel, std::vector<Conversion> conversions,
                   const Request& request, bool is_loss, Backend& backend, int home)
      : kernel_(std::move(kernel)),
        conversions_(std::move(conversions)),
        narrow_(request.scalar == Scalar::bfloat16),
        is_loss_(is_loss),
        backend_(backend),
        home_(home) {
    state_.reserve(kernel_->needs().state_bytes);
    workspace_.reserve(kernel_->needs().workspace_bytes);
    for (Conversion& each : conversions_) {
      const Index bytes = bytes_of(request.scalar, request.slice * each.size);
      each.value = state_.reserve(bytes);
      // A loss may write its gradient in the forward pass, which the workspace doesn't outlast.
      if (each.write != Write::skip) each.gradient = (is_loss ? state_ : workspace_).reserve(bytes);
    }
  }

  Needs needs() const override {
    Needs needs = kernel_->needs().with_state(state_.bytes());
    needs.workspace_bytes = workspace_.bytes();
    return needs;
  }

  Effort effort() const override { return kernel_->effort(); }

  void forward(const Call& call) override {
    bind(call);
    backend_.wait();
    for (const Conversion& each : conversions_) {
      (narrow_ ? loops::to_bf16 : loops::to_float)(home_, call.samples * each.size,
                                                   call.inputs[each.input].value,
                                                   own_.inputs[each.input].value, false);
    }
    kernel_->forward(own_);
  }

  void begin_backward(const Call& call) override { kernel_->begin_backward(bind(call)); }
  void weight_gradient(const Call& call) override { kernel_->weight_gradient(bind(call)); }

  void data_gradient(const Call& call) override {
    kernel_->data_gradient(bind(call));
    backend_.wait();
    for (const Conversion& each : conversions_) {
      if (each.write == Write::skip) continue;
      (narrow_ ? loops::to_float : loops::to_bf16)(
          home_, call.samples * each.size, own_.inputs[each.input].gradient, call.inputs[each.input].gradient,
          each.write == Write::add);
    }
  }

 private:
  const Call& bind(const Call& call) {
    own_ = call;
    for (const Conversion& each : conversions_) {
      std::byte* const gradients = is_loss_ ? call.state : call.workspace;
      own_.inputs[each.input] = {call.state + each.value,
                                 each.write == Write::skip ? nullptr : gradients + each.gradient};
    }
    return own_;
  }

  std::unique_ptr<Kernel> kernel_;
  std::vector<Conversion> conversions_;
  bool narrow_, is_loss_;
  Backend& backend_;
  int home_;
  Arena state_, workspace_;  // Each starts with the kernel's own.
  Call own_;
};

}  // namespace

std::unique_ptr<Kernel> plan_converting(Backend& backend, std::span<const Operation> run,
                                        const Request& request, std::span<const Scalar> given, int home) {
  Request own = request;
  std::vector<Conversion> conversions;
  for (Index i = 0; i < std::ssize(given); ++i) {
    if (given[i] == request.scalar) continue;
    conversions.push_back({i, inputs_of(run.front())[i].shape.size(), request.gradient_of(i)});
    if (request.gradient_of(i) == Write::add)
      (i == 0 ? own.input_gradient : own.other_gradients[i - 1]) = Write::overwrite;
    own.after_relu = false;  // It would mask only its own part of the gradient.
  }
  std::unique_ptr<Kernel> kernel = backend.plan(run, own);
  if (!kernel || conversions.empty()) return kernel;
  return std::make_unique<ConvertingKernel>(std::move(kernel), std::move(conversions), request,
                                            is_loss(run.front()), backend, home);
}

}  // namespace pragmanet
