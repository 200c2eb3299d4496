// With stride S, the pixels along an axis of a convolution's input fall into S phases. Those of one phase all
// meet the same elements of a filter, so its data gradient is a product that spends nothing on zeros.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "ops/operation.hpp"

namespace pragmanet {

/// Pixel m of the phase is `first + m * stride`. Window `window + m - backs[i]` covers it with `elements[i]`.
struct AxisPhase {
  Index first, pixels, window;
  std::vector<Index> elements, backs;
};

inline std::vector<AxisPhase> phases_along(const Slide& slide, Index extent) {
  std::vector<AxisPhase> phases;
  for (Index first = 0; first < std::min(slide.stride, extent); ++first) {
    AxisPhase phase{first, ceil_div(extent - first, slide.stride), (first + slide.before) / slide.stride};
    for (Index element = 0; element < slide.size; ++element) {
      if (element * slide.dilation % slide.stride != (first + slide.before) % slide.stride) continue;
      phase.elements.push_back(element);
      phase.backs.push_back(element * slide.dilation / slide.stride);
    }
    phases.push_back(std::move(phase));
  }
  return phases;
}

/// Depth, height and width.
using ConvPhase = std::array<AxisPhase, 3>;

inline std::vector<ConvPhase> phases_of(const Conv& op) {
  std::vector<ConvPhase> phases;
  for (const AxisPhase& deep : phases_along(op.window.depth, op.input.depth)) {
    for (const AxisPhase& down : phases_along(op.window.height, op.input.height)) {
      for (const AxisPhase& across : phases_along(op.window.width, op.input.width))
        phases.push_back({deep, down, across});
    }
  }
  return phases;
}

}  // namespace pragmanet
