#include "backend/tuned/cpu/conv.hpp"

#include <algorithm>

#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

Frame frame_for_input(const Conv& op) {
  const Index pad = op.window.padding;
  return {op.input, {op.input.channels, op.input.height + 2 * pad, op.input.width + 2 * pad}, pad};
}

/// Room for every window that could cover an input pixel, whether or not the output has it.
Frame frame_for_gradient(const Conv& op) {
  const Shape out = op.output();
  const Index margin = (op.window.size - 1) / op.window.stride;
  const auto extent = [&](Index input, Index output) {
    return margin + std::max(output, (input - 1 + op.window.padding) / op.window.stride + 1);
  };
  return {
      out, {out.channels, extent(op.input.height, out.height), extent(op.input.width, out.width)}, margin};
}

}  // namespace

ConvKernel::ConvKernel(const Tiles& tiles, const Conv& op, const Request& request)
    : tiles_(tiles),
      op_(op),
      request_(request),
      input_frame_(frame_for_input(op)),
      gradient_frame_(frame_for_gradient(op)),
      forward_(plan_forward()) {
  if (request.weight_gradient) weight_gradient_.emplace(plan_weight_gradient());
  if (request.input_gradient == Write::skip) return;
  for (Index row = 0; row < std::min(op.window.stride, op.input.height); ++row) {
    for (Index column = 0; column < std::min(op.window.stride, op.input.width); ++column) {
      phases_.push_back(plan_phase(row, column));
    }
  }
}

Offsets ConvKernel::patch_corners(Index samples) const {
  const Shape out = op_.output();
  return offsets({{samples, input_frame_.outer.size()},
                  {out.height, op_.window.stride * input_frame_.row_stride()},
                  {out.width, op_.window.stride * op_.input.channels}});
}

Offsets ConvKernel::patch_taps() const {
  return offsets({{op_.window.size, input_frame_.row_stride()}, {op_.window.size * op_.input.channels, 1}});
}

/// y [pixels][filters] = patches [pixels][taps] * w^T
Product ConvKernel::plan_forward() const {
  const Index taps = op_.filter().size();
  return {tiles_,
          {.a_rows = patch_corners(request_.slice),
           .a_depth = patch_taps(),
           .b_depth = offsets({{taps, 1}}),
           .b_columns = offsets({{op_.filters, taps}}),
           .c_rows = offsets({{request_.slice * op_.output().pixels(), op_.filters}})},
          Product::ReadA::in_place,
          {}};
}

/// dw [filters][taps] = dy^T * patches [pixels][taps]
Product ConvKernel::plan_weight_gradient() const {
  return {tiles_,
          {.a_rows = offsets({{op_.filters, 1}}),
           .a_depth = offsets({{request_.slice * op_.output().pixels(), op_.filters}}),
           .b_depth = patch_corners(request_.slice),
           .b_columns = patch_taps(),
           .c_rows = offsets({{op_.filters, op_.filter().size()}})},
          Product::ReadA::packed,
          {}};
}

/// dx [the phase's pixels][channels] = patches of dy [pixels][its taps x filters] * w
/// Window p covers input row r with filter row i = r + padding - p S, so a later i means an earlier p.
ConvKernel::Phase ConvKernel::plan_phase(Index row, Index column) const {
  const Index K = op_.window.size, S = op_.window.stride, pad = op_.window.padding;
  const Index C = op_.input.channels, F = op_.filters, W = op_.input.width, N = request_.slice;
  const Index height = ceil_div(op_.input.height - row, S), width = ceil_div(W - column, S);
  const Index first_i = (row + pad) % S, first_j = (column + pad) % S;
  const Index taps_down = ceil_div(K - first_i, S), taps_across = ceil_div(K - first_j, S);
  const Index dy_row = gradient_frame_.row_stride();

  Arena workspace;
  workspace.reserve<float>(N * gradient_frame_.outer.size());
  Mapping mapping{
      .a_rows = offsets({{N, gradient_frame_.outer.size()}, {height, dy_row}, {width, F}}),
      .a_depth = offsets({{taps_down, -dy_row}, {taps_across, -F}, {F, 1}}),
      .b_depth = offsets({{taps_down, S * K * C}, {taps_across, S * C}, {F, op_.filter().size()}}),
      .b_columns = offsets({{C, 1}}),
      .c_rows = offsets({{N, op_.input.size()}, {height, S * W * C}, {width, S * C}}),
  };
  const Index depth = std::ssize(mapping.a_depth);
  return {.product = Product(tiles_, std::move(mapping), Product::ReadA::in_place, workspace),
          .pixels = height * width,
          .depth = depth,
          .dy_start = gradient_frame_.row_start((row + pad) / S) + (column + pad) / S * F,
          .w_start = depth > 0 ? (first_i * K + first_j) * C : 0,
          .dx_start = (row * W + column) * C};
}

Kernel::Needs ConvKernel::needs() const {
  Index workspace = std::max(forward_.workspace_bytes(), bytes_of<float>(kBiasChunks * op_.filters));
  if (weight_gradient_) workspace = std::max(workspace, weight_gradient_->workspace_bytes());
  for (const Phase& phase : phases_) workspace = std::max(workspace, phase.product.workspace_bytes());
  const bool framed = op_.window.padding > 0;
  return {.state_bytes = framed ? bytes_of<float>(request_.slice * input_frame_.outer.size()) : 0,
          .workspace_bytes = workspace,
          .backward_reads_inputs = !framed};
}

const float* ConvKernel::framed_input(const Call& call) const {
  return op_.window.padding > 0 ? array_at<float>(call.state, 0) : Tensors<float>(call).x;
}

void ConvKernel::forward(const Call& call) {
  const Tensors<float> t(call);
  if (op_.window.padding > 0) frame_images(input_frame_, call.samples, t.x, array_at<float>(call.state, 0));
  const Epilogue epilogue{.bias = t.b, .relu = op_.activation == Activation::relu};
  forward_.run(
      {framed_input(call), t.w, t.y, call.samples * op_.output().pixels(), op_.filter().size(), epilogue},
      call.workspace);
}

void ConvKernel::begin_backward(const Call& call) {
  const Tensors<float> t(call);
  undo_activation(op_.activation, call.samples * op_.output().size(), t.y, t.dy);
}

void ConvKernel::weight_gradient(const Call& call) {
  const Tensors<float> t(call);
  const Index pixels = call.samples * op_.output().pixels();
  const bool add = !call.first_slice;
  weight_gradient_.value().run({t.dy, framed_input(call), t.dw, op_.filters, pixels, {.add = add}},
                               call.workspace);
  bias_gradient(pixels, op_.filters, t.dy, array_at<float>(call.workspace, 0), t.db, add);
}

void ConvKernel::data_gradient(const Call& call) {
  const Tensors<float> t(call);
  float* framed = array_at<float>(call.workspace, 0);
  frame_images(gradient_frame_, call.samples, t.dy, framed);
  for (const Phase& phase : phases_) {
    phase.product.run({framed + phase.dy_start,
                       t.w + phase.w_start,
                       t.dx + phase.dx_start,
                       call.samples * phase.pixels,
                       phase.depth,
                       {.add = request_.input_gradient == Write::add}},
                      call.workspace);
  }
}

std::unique_ptr<Kernel> plan_conv(const Tiles& tiles, const Conv& op, const Request& request) {
  return std::make_unique<ConvKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
