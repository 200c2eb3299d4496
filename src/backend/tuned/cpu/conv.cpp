#include "backend/tuned/cpu/conv.hpp"

#include <algorithm>

#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

Frame frame_for_input(const Conv& op) {
  return {op.input, op.window.padded(op.input), op.window.depth.before, op.window.height.before,
          op.window.width.before};
}

/// Room for every window that could cover an input pixel, whether or not the output has it.
Frame frame_for_gradient(const Conv& op) {
  const auto margin = [](const Slide& slide) { return (slide.span() - 1) / slide.stride; };
  const auto extent = [&](const Slide& slide, Index input) {
    return margin(slide) + std::max(slide.positions(input), (input - 1 + slide.before) / slide.stride + 1);
  };
  const Window& window = op.window;
  const Shape outer{op.filters, extent(window.height, op.input.height), extent(window.width, op.input.width),
                    extent(window.depth, op.input.depth)};
  return {op.output(), outer, margin(window.depth), margin(window.height), margin(window.width)};
}

Offsets scaled(Offsets steps, Index stride) {
  for (Index& step : steps) step *= stride;
  return steps;
}

}  // namespace

ConvKernel::ConvKernel(const Tiles& tiles, const Conv& op, const Request& request)
    : tiles_(tiles),
      op_(op),
      request_(request),
      input_frame_(frame_for_input(op)),
      channels_(op.input.channels / op.groups),
      filters_(op.filters / op.groups),
      gradient_frame_(frame_for_gradient(op)),
      forward_(plan_forward()) {
  if (request.weight_gradient) weight_gradient_.emplace(plan_weight_gradient());
  if (request.input_gradient == Write::skip) return;
  for (const ConvPhase& phase : phases_of(op)) phases_.push_back(plan_phase(phase));
}

Offsets ConvKernel::patch_corners(Index samples) const {
  const Shape out = op_.output();
  return offsets({{samples, input_frame_.outer.size()},
                  {out.depth, op_.window.depth.stride * input_frame_.plane_stride()},
                  {out.height, op_.window.height.stride * input_frame_.row_stride()},
                  {out.width, op_.window.width.stride * op_.input.channels}});
}

Offsets ConvKernel::patch_taps() const {
  const auto& [deep, down, across] = op_.window;
  return offsets({{deep.size, deep.dilation * input_frame_.plane_stride()},
                  {down.size, down.dilation * input_frame_.row_stride()},
                  {across.size, across.dilation * op_.input.channels},
                  {channels_, 1}});
}

/// y [pixels][filters] = patches [pixels][taps] * w^T
Product ConvKernel::plan_forward() const {
  const Index taps = op_.filter().size();
  return {tiles_,
          {.a_rows = patch_corners(request_.slice),
           .a_depth = patch_taps(),
           .b_depth = offsets({{taps, 1}}),
           .b_columns = offsets({{filters_, taps}}),
           .c_rows = offsets({{request_.slice * op_.output().pixels(), op_.filters}})},
          Product::ReadA::in_place,
          {}};
}

/// dw [filters][taps] = dy^T * patches [pixels][taps]
Product ConvKernel::plan_weight_gradient() const {
  return {tiles_,
          {.a_rows = offsets({{filters_, 1}}),
           .a_depth = offsets({{request_.slice * op_.output().pixels(), op_.filters}}),
           .b_depth = patch_corners(request_.slice),
           .b_columns = patch_taps(),
           .c_rows = offsets({{filters_, op_.filter().size()}})},
          Product::ReadA::packed,
          {}};
}

/// dx [the phase's pixels][channels] = patches of dy [pixels][its taps x filters] * w
ConvKernel::Phase ConvKernel::plan_phase(const ConvPhase& phase) const {
  const auto& [deep, down, across] = phase;
  const Window& window = op_.window;
  const Frame& frame = gradient_frame_;
  const Index N = request_.slice, F = op_.filters, C = op_.input.channels;
  const Index dx_row = op_.input.width * C, dx_plane = op_.input.height * dx_row;
  const Index w_row = window.width.size * channels_, w_plane = window.height.size * w_row;

  Arena workspace;
  if (frame.has_border()) workspace.reserve<float>(N * frame.outer.size());
  Mapping mapping{
      .a_rows = offsets({{N, frame.outer.size()},
                         {deep.pixels, frame.plane_stride()},
                         {down.pixels, frame.row_stride()},
                         {across.pixels, F}}),
      .a_depth = combined({scaled(deep.backs, -frame.plane_stride()), scaled(down.backs, -frame.row_stride()),
                           scaled(across.backs, -F), offsets({{filters_, 1}})}),
      .b_depth = combined({scaled(deep.elements, w_plane), scaled(down.elements, w_row),
                           scaled(across.elements, channels_), offsets({{filters_, op_.filter().size()}})}),
      .b_columns = offsets({{channels_, 1}}),
      .c_rows = offsets({{N, op_.input.size()},
                         {deep.pixels, window.depth.stride * dx_plane},
                         {down.pixels, window.height.stride * dx_row},
                         {across.pixels, window.width.stride * C}}),
  };
  const Index depth = std::ssize(mapping.a_depth);
  return {.product = Product(tiles_, std::move(mapping), Product::ReadA::in_place, workspace),
          .pixels = deep.pixels * down.pixels * across.pixels,
          .depth = depth,
          .dy_start = frame.row_start(deep.window, down.window) + across.window * F,
          .dx_start = deep.first * dx_plane + down.first * dx_row + across.first * C};
}

Kernel::Needs ConvKernel::needs() const {
  Index workspace = std::max(forward_.workspace_bytes(), bytes_of<float>(kBiasChunks * op_.filters));
  if (weight_gradient_) workspace = std::max(workspace, weight_gradient_->workspace_bytes());
  for (const Phase& phase : phases_) workspace = std::max(workspace, phase.product.workspace_bytes());
  const bool framed = input_frame_.has_border();
  return {.state_bytes = framed ? bytes_of<float>(request_.slice * input_frame_.outer.size()) : 0,
          .workspace_bytes = workspace,
          .backward_reads_inputs = !framed,
          .backward_reads_outputs = op_.activation != Activation::none};
}

const float* ConvKernel::framed_input(const Call& call) const {
  return input_frame_.has_border() ? array_at<float>(call.state, 0) : Tensors<float>(call).x;
}

void ConvKernel::forward(const Call& call) {
  const Tensors<float> t(call);
  const Index taps = op_.filter().size(), pixels = call.samples * op_.output().pixels();
  if (input_frame_.has_border())
    frame_images(input_frame_, call.samples, t.x, array_at<float>(call.state, 0));
  for (Index group = 0, first = 0; group < op_.groups; ++group, first += filters_) {
    forward_.run({framed_input(call) + group * channels_, t.w + first * taps, t.y + first, pixels, taps,
                  epilogue_for(op_.activation, t.b ? t.b + first : nullptr)},
                 call.workspace);
  }
  finish_activation(tiles_, op_.activation, pixels * op_.filters, t.y);
}

void ConvKernel::begin_backward(const Call& call) {
  const Tensors<float> t(call);
  undo_activation(op_.activation, call.samples * op_.output().size(), t.y, t.dy);
}

void ConvKernel::weight_gradient(const Call& call) {
  const Tensors<float> t(call);
  const Index pixels = call.samples * op_.output().pixels();
  const bool add = !call.first_slice;
  for (Index group = 0, first = 0; group < op_.groups; ++group, first += filters_) {
    weight_gradient_.value().run({t.dy + first,
                                  framed_input(call) + group * channels_,
                                  t.dw + first * op_.filter().size(),
                                  filters_,
                                  pixels,
                                  {.add = add}},
                                 call.workspace);
  }
  if (op_.bias) bias_gradient(pixels, op_.filters, t.dy, array_at<float>(call.workspace, 0), t.db, add);
}

void ConvKernel::data_gradient(const Call& call) {
  const Tensors<float> t(call);
  const bool add = request_.input_gradient == Write::add;
  float* framed = gradient_frame_.has_border() ? array_at<float>(call.workspace, 0) : t.dy;
  if (gradient_frame_.has_border()) frame_images(gradient_frame_, call.samples, t.dy, framed);
  for (Index group = 0, first = 0; group < op_.groups; ++group, first += filters_) {
    for (const Phase& phase : phases_) {
      if (add && phase.depth == 0) continue;
      phase.product.run({framed + phase.dy_start + first,
                         t.w + first * op_.filter().size(),
                         t.dx + phase.dx_start + group * channels_,
                         call.samples * phase.pixels,
                         phase.depth,
                         {.add = add}},
                        call.workspace);
    }
  }
}

std::unique_ptr<Kernel> plan_conv(const Tiles& tiles, const Conv& op, const Request& request) {
  return std::make_unique<ConvKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
