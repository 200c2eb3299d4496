// An LSTM, for every back end: its own dense kernels make the products, and a cell kernel does the rest.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>

#include "backend/backend.hpp"
#include "backend/loops/kernels.hpp"
#include "device/memory.hpp"

namespace pragmanet {

template <class T>
class LstmKernel final : public Kernel {
 public:
  /// Complete on return.
  using Cells = std::function<void(const loops::LstmStep<T>&, bool forward)>;

  /// Null if `backend` declines one of the products.
  static std::unique_ptr<Kernel> plan(Backend& backend, int device, const Lstm& op, const Request& request,
                                      Cells cells = {}) {
    if (!cells) {
      cells = [device](const loops::LstmStep<T>& step, bool forward) {
        forward ? loops::lstm_forward(device, step) : loops::lstm_backward(device, step);
      };
    }
    auto kernel = std::make_unique<LstmKernel>(backend, device, op, request, std::move(cells));
    return kernel->from_input_.kernel && kernel->one_step_.kernel && kernel->all_steps_.kernel
               ? std::move(kernel)
               : nullptr;
  }

  LstmKernel(Backend& backend, int device, const Lstm& op, const Request& request, Cells cells)
      : backend_(backend),
        device_(device),
        op_(op),
        length_(op.input.width),
        cells_(std::move(cells)),
        from_input_(backend, {{op.input.channels}, 4 * op.hidden},
                    {.slice = request.slice * length_,
                     .input_gradient = request.input_gradient,
                     .weight_gradient = request.weight_gradient}),
        one_step_(backend, {{op.hidden}, 4 * op.hidden, {}, false},
                  {.slice = request.slice,
                   .input_gradient = request.backward() ? Write::overwrite : Write::skip,
                   .recurrent = true}),
        all_steps_(backend, {{op.hidden}, 4 * op.hidden, {}, false},
                   {.slice = request.slice * length_, .weight_gradient = request.weight_gradient}) {
    const Index step = request.slice * op.hidden;
    gates_ = state_.reserve<T>(4 * length_ * step);
    memories_ = state_.reserve<T>(length_ * step);
    before_ = state_.reserve<T>(length_ * step);
    hidden_ = state_.reserve<T>(step);
    recurrent_ = state_.reserve<T>(4 * step);
    carry_ = state_.reserve<T>(step);
    peephole_sums_ = state_.reserve<T>(3 * step);
  }

  Needs needs() const override {
    Needs needs{.state_bytes = state_.bytes(), .backward_reads_outputs = false};
    for (const Product* product : {&from_input_, &one_step_, &all_steps_})
      needs.workspace_bytes = std::max(needs.workspace_bytes, product->kernel->needs().workspace_bytes);
    return needs;
  }

  void forward(const Call& call) override {
    loops::LstmStep<T> step = bind(call);
    from_input_.kernel->forward(from_input_.call);
    for (step.time = 0; step.time < length_; ++step.time) {
      one_step_.call.repeats = step.time > 1;
      if (step.time > 0) one_step_.kernel->forward(one_step_.call);
      backend_.wait();
      cells_(step, true);
    }
  }

  /// Back through time. It leaves each gate's gradient in place of the gate.
  void begin_backward(const Call& call) override {
    loops::LstmStep<T> step = bind(call);
    for (step.time = length_ - 1; step.time >= 0; --step.time) {
      cells_(step, false);
      one_step_.call.repeats = step.time < length_ - 1;
      if (step.time > 0) one_step_.kernel->data_gradient(one_step_.call);
      backend_.wait();
    }
  }

  void weight_gradient(const Call& call) override {
    if (op_.peepholes) {
      loops::bias_gradient(device_, {3 * op_.hidden}, call.samples, array_at<T>(call.state, peephole_sums_),
                           static_cast<T*>(call.parameters[3].gradient), !call.first_slice);
    }
    from_input_.kernel->weight_gradient(from_input_.call);
    all_steps_.kernel->weight_gradient(all_steps_.call);
  }

  void data_gradient(const Call&) override { from_input_.kernel->data_gradient(from_input_.call); }

 private:
  /// A dense layer with no activation, which therefore keeps no state and has nothing to begin.
  struct Product {
    Product(Backend& backend, const Dense& op, const Request& request)
        : call{.inputs = {{}}, .outputs = {{}}} {
      const Operation alone = op;
      kernel = backend.plan({&alone, 1}, request);
      call.parameters.resize(op.bias ? 2 : 1);
    }

    void bind(const Call& outer, Index samples, Operand input, T* output, Operand weights) {
      call.inputs[0] = input;
      call.outputs[0] = {output, output};
      call.parameters[0] = weights;
      call.workspace = outer.workspace;
      call.samples = samples;
      call.first_slice = outer.first_slice;
    }

    std::unique_ptr<Kernel> kernel;
    Call call;
  };

  loops::LstmStep<T> bind(const Call& call) {
    const auto array = [&](Index offset) { return array_at<T>(call.state, offset); };
    from_input_.bind(call, call.samples * length_, call.inputs[0], array(gates_), call.parameters[0]);
    from_input_.call.parameters[1] = call.parameters[2];
    one_step_.bind(call, call.samples, {array(hidden_), array(hidden_)}, array(recurrent_),
                   call.parameters[1]);
    all_steps_.bind(call, call.samples * length_, {array(before_)}, array(gates_), call.parameters[1]);
    const Tensors<T> t(call);
    return {.samples = call.samples,
            .length = length_,
            .width = op_.hidden,
            .last_only = op_.last_only,
            .peepholes = op_.peepholes ? static_cast<const T*>(call.parameters[3].value) : nullptr,
            .gates = array(gates_),
            .memories = array(memories_),
            .before = array(before_),
            .hidden = array(hidden_),
            .recurrent = array(recurrent_),
            .carry = array(carry_),
            .peephole_sums = array(peephole_sums_),
            .y = t.y,
            .dy = t.dy};
  }

  Backend& backend_;
  int device_;
  Lstm op_;
  Index length_;
  Cells cells_;
  Product from_input_, one_step_, all_steps_;
  Arena state_;
  Index gates_, memories_, before_, hidden_, recurrent_, carry_, peephole_sums_;
};

}  // namespace pragmanet
