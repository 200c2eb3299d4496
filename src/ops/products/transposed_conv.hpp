#pragma once

#include "ops/elementwise/join.hpp"
#include "ops/layout/free_tensor.hpp"
#include "ops/products/conv.hpp"

namespace pragmanet {

/// The data gradient of a convolution, as a layer; and then any bias.
///   parameters  that convolution's weight, and any bias [its input's channels]
struct TransposedConv {
  static constexpr std::string_view kName = "conv_transpose";
  Conv reversed;  ///< From the output to the input. It has no bias and no activation.
  bool bias = true;
  Shape input = reversed.output();

  Shape output() const { return reversed.input; }
  bool operator==(const TransposedConv&) const = default;
  bool keeps_integers() const { return true; }
  double flops() const { return reversed.flops(); }
  std::vector<ParameterSpec> parameters() const {
    std::vector<ParameterSpec> specs = reversed.parameters();
    if (bias) specs.push_back({"bias", ParameterSpec::Role::bias, output().channels});
    return specs;
  }

  static TransposedConv read(const auto& in) {
    in.allow({"filters", "size", "stride", "padding", "padding_after", "output_padding", "dilation", "groups",
              "bias"});
    const Shape& input = in.only_input();
    Conv conv{
        input.with_channels(in.width("filters")), input.channels, in.slides(false), Activation::none, false,
        in.number("groups", kExtent, 1)};
    const std::array sides{&conv.input.depth, &conv.input.height, &conv.input.width};
    const std::array slides{conv.window.depth, conv.window.height, conv.window.width};
    const std::vector<Index> extra = in.per_axis("output_padding", kPadding, {0});
    for (Index i = 0, axis = 3 - in.dimensions; axis < 3; ++i, ++axis) {
      const Slide& slide = slides[axis];
      in.require(extra[i] < slide.stride, "output_padding", "'output_padding' must be less than the stride");
      *sides[axis] = (*sides[axis] - 1) * slide.stride + slide.span() - slide.before - slide.after + extra[i];
      in.require(*sides[axis] >= 1 && *sides[axis] <= limits::kExtent, "padding",
                 "a side would have {} pixels", *sides[axis]);
    }
    in.require(conv.window.padded(conv.input).volume() <= limits::kSample, "",
               "with padding, this layer's output has over 2^30 elements");
    in.require(input.channels % conv.groups == 0 && conv.input.channels % conv.groups == 0, "groups",
               "{} groups must divide both the channels and the filters", conv.groups);
    return {conv, in.flag("bias", true)};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"doubling", {TransposedConv{{{5, 6, 8}, 19, {2, 2, 0}, kNone, kNoBias}}}, 3, kQuick},
        {"overlapping, in groups",
         {TransposedConv{{{6, 8, 7}, 4, {3, 2, 1}, kNone, kNoBias, 2}, kNoBias}},
         2},
        {"a volume",
         {TransposedConv{{{17, 4, 6, 4}, 3, cube({2, 2}), kNone, kNoBias}}},
         2,
         kSlow,
         kFirstLayer},
    };
  }
};

namespace loops {

/// A convolution's call, for which the layer's output is the input. `result` takes the place of the layer's
/// input.
inline Call reversed_call(const Call& call, void* x, void* dx, Operand result) {
  Call reversed = call;
  reversed.inputs = {{x, dx}};
  reversed.outputs = {result};
  reversed.parameters.resize(1);
  reversed.same_weights = reversed.gradient_is_masked = false;
  return reversed;
}

/// Round a back end's own convolution, whose data gradient must need no forward pass before it.
template <class T>
class TransposedConvKernel : public OpKernel<TransposedConv, int> {
 public:
  using Plan = std::function<std::unique_ptr<Kernel>(const Conv&, const Request&)>;

  /// `wait` returns when the convolution's work is complete.
  TransposedConvKernel(int device, const TransposedConv& op, const Request& request, const Plan& plan,
                       std::function<void()> wait)
      : OpKernel(device, op, request),
        wait_(std::move(wait)),
        conv_(plan(op.reversed, {.slice = request.slice,
                                 .input_gradient = Write::add,
                                 .weight_gradient = request.weight_gradient,
                                 .training = true,
                                 .scalar = request.scalar})) {}

  bool has_convolution() const { return conv_ != nullptr; }

  Needs needs() const override {
    Needs needs = conv_->needs();
    needs.workspace_bytes = spare() + bytes_of<T>(request_.slice * op_.input.size());
    needs.backward_reads_inputs = true;
    needs.backward_reads_outputs = needs.ends_in_relu = needs.masks_input_gradient = false;
    return needs;
  }

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    repeat_row(engine_, call.samples * op_.output().pixels(), op_.output().channels, t.b, t.y);
    const Call reversed = reversed_call(call, t.y, t.y, {call.inputs[0].value, call.inputs[0].value});
    conv_->begin_backward(reversed);
    conv_->data_gradient(reversed);
  }

  void begin_backward(const Call& call) override { conv_->forward(backward_call(call)); }

  void weight_gradient(const Call& call) override {
    const Tensors<T> t(call);
    conv_->begin_backward(backward_call(call));
    conv_->weight_gradient(backward_call(call));
    if (op_.bias) bias_gradient<T>(engine_, op_.output(), call.samples, t.dy, t.db, !call.first_slice);
  }

  void data_gradient(const Call& call) override {
    wait_();
    scale<T>(engine_, call.samples * op_.input.size(), 1, array_at<T>(call.workspace, spare()),
             Tensors<T>(call).dx, add_);
  }

 private:
  Index spare() const { return round_up(conv_->needs().workspace_bytes, Arena::kAlignment); }
  Call backward_call(const Call& call) const {
    return reversed_call(call, call.outputs[0].gradient, nullptr,
                         {call.workspace + spare(), call.inputs[0].value});
  }

  std::function<void()> wait_;
  std::unique_ptr<Kernel> conv_;
};

template <class T>
class LoopsKernel<T, TransposedConv> final : public TransposedConvKernel<T> {
 public:
  LoopsKernel(const Device& device, const TransposedConv& op, const Request& request)
      : TransposedConvKernel<T>(
            device.id, op, request,
            [&](const Conv& conv, const Request& its) {
              return std::make_unique<LoopsKernel<T, Conv>>(device, conv, its);
            },
            [] {}) {}
};

}  // namespace loops
}  // namespace pragmanet
