// Small sweeps that only some recipes need, and that every back end leaves to the plain loops. Pointers are
// resident on the device. Each is complete on return, or else lies in the open queue.
#pragma once

#include "backend/step.hpp"

namespace pragmanet {

/// After a gather with a crop, whose truth is a mask as large as the image and the input. Cuts that in the
/// same way, taking the nearest pixel, or `ignored` beyond the edge.
void crop_masks(int device, const GatherCall& call, float ignored);

/// Scales a gathered image's brightness, contrast and saturation, in this order, each by a random factor
/// within `strength` of 1. The stored values then lie between 0 and `white`, unless that is 0. An image has
/// one channel or three. `row_sums` has room for [samples][rows].
void jitter_colours(int device, const GatherCall& call, const Shape& image, float strength, float white,
                    float* row_sums);

/// `pairs` is [samples][2][size], and y [samples][size] gets `share` of the first and the rest of the second.
void mix_pairs(int device, Index samples, Index size, float share, const float* pairs, float* y);

/// targets [samples][classes] from labels [samples][draws], of which the first counts for `share`. Each is
/// smoothed, and then multiplied by `scale` and its class's weight.
struct TargetCall {
  Index samples, classes, draws;
  float share, smoothing, scale;
  const std::int32_t* labels;
  const float* weights;
  float* targets;
};
void spread_labels(int device, const TargetCall& call);

/// y = x_weight x + y_weight y
void combine(int device, Index count, float x_weight, const float* x, float y_weight, float* y);

/// v = momentum v + g, and then x = g + momentum v.
void look_ahead(int device, Index count, float momentum, const float* g, float* v, float* x);

/// Scales x to this Euclidean length, unless it is next to zero. `scratch` holds kLengthScratch floats.
inline constexpr Index kLengthScratch = 1025;
void set_length(int device, Index count, float length, float* x, float* scratch);

/// For square matrices: y = a I + b x + c y
void add_identity(int device, Index side, float a, float b, const float* x, float c, float* y);

}  // namespace pragmanet
