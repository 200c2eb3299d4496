#include "backend/tuned/cpu/conv/conv.hpp"

#include <algorithm>

#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
ConvKernel::ConvKernel(const Tiles& tiles, const Conv& op, const Request& request, bool with_weight_gradient)
    : ConvForward(tiles, op, request),
      input_frame_(frame_for_input(op)),
      channels_(op.input.channels / op.groups),
      filters_(op.filters / op.groups),
      gradient_frame_(frame_for_gradient(op)),
      forward_(tiles, forward_mapping(op, request.slice), Product::ReadA::in_place, {}) {
  if (request.weight_gradient && with_weight_gradient)
    weight_gradient_.emplace(tiles, weight_gradient_mapping(op, request.slice), Product::ReadA::packed,
                             Arena{});
  if (request.input_gradient == Write::skip) return;
  Arena workspace;
  if (gradient_frame_.has_border()) workspace.reserve<float>(request.slice * gradient_frame_.outer.size());
  for (auto& [mapping, place] : phase_mappings(op, request.slice))
    phases_.push_back({Product(tiles, std::move(mapping), Product::ReadA::in_place, workspace), place});
}

Kernel::Needs ConvKernel::needs() const {
  Index workspace = std::max(forward_.workspace_bytes(), bias_scratch_bytes());
  if (weight_gradient_) workspace = std::max(workspace, weight_gradient_->workspace_bytes());
  for (const Phase& phase : phases_) workspace = std::max(workspace, phase.product.workspace_bytes());
  const bool framed = input_frame_.has_border();
  return {.state_bytes =
              request_.backward() ? frame_bytes() : bytes_of<float>(op_.groups * forward_.packed_b_size()),
          .workspace_bytes = workspace + (request_.backward() ? 0 : frame_bytes()),
          .backward_reads_inputs = !framed,
          .backward_reads_outputs = op_.activation != Activation::none,
          .state_lasts = !request_.backward()};
}

Index ConvKernel::frame_bytes() const {
  return input_frame_.has_border() ? bytes_of<float>(request_.slice * input_frame_.outer.size()) : 0;
}

float* ConvKernel::frame(const Call& call) const {
  return request_.backward() ? array_at<float>(call.state, 0)
                             : array_at<float>(call.workspace, forward_.workspace_bytes());
}

const float* ConvKernel::framed_input(const Call& call) const {
  return input_frame_.has_border() ? frame(call) : Tensors<float>(call).x;
}

void ConvKernel::convolve(const Call& call, const Epilogue& epilogue) {
  frame_input(call);
  multiply_patches(call, epilogue);
}

void ConvKernel::frame_input(const Call& call) const {
  if (input_frame_.has_border())
    frame_images(input_frame_, call.samples, Tensors<float>(call).x, frame(call));
}

void ConvKernel::multiply_patches(const Call& call, const Epilogue& epilogue) const {
  const Tensors<float> t(call);
  const Index taps = op_.filter().size(), pixels = call.samples * op_.output().pixels();
  Epilogue ending = epilogue;
  ending.streams = filters_ % kLine == 0 && should_stream(pixels, op_.filters);
  for (Index group = 0, first = 0; group < op_.groups; ++group, first += filters_) {
    float* packed =
        request_.backward() ? nullptr : array_at<float>(call.state, 0) + group * forward_.packed_b_size();
    if (packed && !call.same_weights) forward_.pack_b(t.w + first * taps, packed);
    forward_.run({framed_input(call) + group * channels_, t.w + first * taps, t.y + first, pixels, taps,
                  ending.from(first), packed},
                 call.workspace);
  }
}

void ConvKernel::weight_gradient(const Call& call) {
  const Tensors<float> t(call);
  const Index pixels = call.samples * op_.output().pixels();
  for (Index group = 0, first = 0; group < op_.groups; ++group, first += filters_) {
    weight_gradient_.value().run({t.dy + first,
                                  framed_input(call) + group * channels_,
                                  t.dw + first * op_.filter().size(),
                                  filters_,
                                  pixels,
                                  {.add = !call.first_slice}},
                                 call.workspace);
  }
  bias_gradient(call);
}

void ConvKernel::data_gradient(const Call& call) {
  const Tensors<float> t(call);
  const bool streams =
      !add_ && channels_ % kLine == 0 && should_stream(call.samples * op_.input.pixels(), op_.input.channels);
  float* framed = gradient_frame_.has_border() ? array_at<float>(call.workspace, 0) : t.dy;
  if (gradient_frame_.has_border()) frame_images(gradient_frame_, call.samples, t.dy, framed);
  for (Index group = 0, first = 0; group < op_.groups; ++group, first += filters_) {
    for (const auto& [product, place] : phases_) {
      if (add_ && place.depth == 0) continue;
      product.run({framed + place.dy_start + first,
                   t.w + first * op_.filter().size(),
                   t.dx + place.dx_start + group * channels_,
                   call.samples * place.pixels,
                   place.depth,
                   {.add = add_, .streams = streams}},
                  call.workspace);
    }
  }
}

std::unique_ptr<ConvForward> plan_conv(const Tiles& tiles, const Conv& op, const Request& request) {
  return std::make_unique<ConvKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
