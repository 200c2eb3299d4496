#include "backend/tuned/cpu/conv/conv.hpp"
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

/// A direct convolution, with its passes changed round.
class TransposedKernel final : public OpKernel<TransposedConv, const Tiles&> {
 public:
  TransposedKernel(const Tiles& tiles, const TransposedConv& op, const Request& request)
      : OpKernel(tiles, op, request),
        conv_(tiles, op.reversed,
              {.slice = request.slice,
               .input_gradient = Write::add,
               .weight_gradient = request.weight_gradient}) {}

  Needs needs() const override {
    const Needs conv = conv_.needs();
    const Index bias =
        bytes_of<float>(bias_chunks(request_.slice * op_.output().pixels()) * op_.output().channels);
    return {.state_bytes = conv.state_bytes,
            .workspace_bytes = std::max(conv.workspace_bytes, bias),
            .backward_reads_outputs = false};
  }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    repeat_row(call.samples * op_.output().pixels(), op_.output().channels, t.b, t.y);
    conv_.data_gradient(loops::reversed_call(call, nullptr, t.y, {nullptr, call.inputs[0].value}));
  }

  void begin_backward(const Call& call) override { conv_.frame_input(backward_call(call)); }

  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    conv_.weight_gradient(backward_call(call));
    if (op_.bias)
      bias_gradient(engine_, call.samples * op_.output().pixels(), op_.output().channels, t.dy,
                    array_at<float>(call.workspace, 0), t.db, !call.first_slice);
  }

  void data_gradient(const Call& call) override {
    conv_.multiply_patches(backward_call(call), {.add = add_});
  }

 private:
  static Call backward_call(const Call& call) {
    return loops::reversed_call(call, call.outputs[0].gradient, nullptr,
                                {call.inputs[0].gradient, call.inputs[0].value});
  }

  ConvKernel conv_;
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const TransposedConv& op, const Request& request) {
  return std::make_unique<TransposedKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
