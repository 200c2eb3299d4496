#include "backend/tuned/cpu/conv/conv_mappings.hpp"

#include <algorithm>

#include "backend/tuned/phases.hpp"

namespace pragmanet::cpu {
namespace {

Offsets scaled(Offsets steps, Index stride) {
  for (Index& step : steps) step *= stride;
  return steps;
}

}  // namespace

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

Offsets patch_corners(const Conv& op, Index samples) {
  const Frame frame = frame_for_input(op);
  const Shape out = op.output();
  return offsets({{samples, frame.outer.size()},
                  {out.depth, op.window.depth.stride * frame.plane_stride()},
                  {out.height, op.window.height.stride * frame.row_stride()},
                  {out.width, op.window.width.stride * op.input.channels}});
}

Offsets patch_taps(const Conv& op) {
  const Frame frame = frame_for_input(op);
  const auto& [deep, down, across] = op.window;
  return offsets({{deep.size, deep.dilation * frame.plane_stride()},
                  {down.size, down.dilation * frame.row_stride()},
                  {across.size, across.dilation * op.input.channels},
                  {op.filter().channels, 1}});
}

Mapping forward_mapping(const Conv& op, Index samples) {
  const Index taps = op.filter().size();
  return {.a_rows = patch_corners(op, samples),
          .a_depth = patch_taps(op),
          .b_depth = offsets({{taps, 1}}),
          .b_columns = offsets({{op.filters / op.groups, taps}}),
          .c_rows = offsets({{samples * op.output().pixels(), op.filters}})};
}

Mapping weight_gradient_mapping(const Conv& op, Index samples) {
  return {.a_rows = offsets({{op.filters / op.groups, 1}}),
          .a_depth = offsets({{samples * op.output().pixels(), op.filters}}),
          .b_depth = patch_corners(op, samples),
          .b_columns = patch_taps(op),
          .c_rows = offsets({{op.filters / op.groups, op.filter().size()}})};
}

std::vector<PhaseMapping> phase_mappings(const Conv& op, Index samples) {
  const Window& window = op.window;
  const Frame frame = frame_for_gradient(op);
  const Index F = op.filters, C = op.input.channels, filters = F / op.groups, channels = C / op.groups;
  const Index dx_row = op.input.width * C, dx_plane = op.input.height * dx_row;
  const Index w_row = window.width.size * channels, w_plane = window.height.size * w_row;
  std::vector<PhaseMapping> phases;
  for (const auto& [deep, down, across] : phases_of(op)) {
    Mapping mapping{
        .a_rows = offsets({{samples, frame.outer.size()},
                           {deep.pixels, frame.plane_stride()},
                           {down.pixels, frame.row_stride()},
                           {across.pixels, F}}),
        .a_depth =
            combined({scaled(deep.backs, -frame.plane_stride()), scaled(down.backs, -frame.row_stride()),
                      scaled(across.backs, -F), offsets({{filters, 1}})}),
        .b_depth = combined({scaled(deep.elements, w_plane), scaled(down.elements, w_row),
                             scaled(across.elements, channels), offsets({{filters, op.filter().size()}})}),
        .b_columns = offsets({{channels, 1}}),
        .c_rows = offsets({{samples, op.input.size()},
                           {deep.pixels, window.depth.stride * dx_plane},
                           {down.pixels, window.height.stride * dx_row},
                           {across.pixels, window.width.stride * C}}),
    };
    const PhasePlace place{.pixels = deep.pixels * down.pixels * across.pixels,
                           .depth = std::ssize(mapping.a_depth),
                           .dy_start = frame.row_start(deep.window, down.window) + across.window * F,
                           .dx_start = deep.first * dx_plane + down.first * dx_row + across.first * C};
    phases.push_back({std::move(mapping), place});
  }
  return phases;
}

}  // namespace pragmanet::cpu
