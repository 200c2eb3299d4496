// A convolution's passes as matrix products, for its first group. The input is copied once into a frame of
// zeros, after which element k of output pixel i's patch is framed[corner[i] + tap[k]], with no bounds test.
#pragma once

#include "backend/tuned/cpu/gemm/product.hpp"
#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {

Frame frame_for_input(const Conv& op);
Frame frame_for_gradient(const Conv& op);

/// The corner of each output pixel's patch in the first `samples` framed images.
Offsets patch_corners(const Conv& op, Index samples);
/// A patch's elements from its corner, in the order of a filter's.
Offsets patch_taps(const Conv& op);

/// y [pixels][filters] = patches [pixels][taps] * w^T
Mapping forward_mapping(const Conv& op, Index samples);

/// dw [filters][taps] = dy^T * patches [pixels][taps]
Mapping weight_gradient_mapping(const Conv& op, Index samples);

struct PhasePlace {
  Index pixels, depth;       ///< Of the product, for one sample.
  Index dy_start, dx_start;  ///< The former in the framed gradient.
};

/// dx [the phase's pixels][channels] = patches of the framed dy [pixels][its taps x filters] * w
struct PhaseMapping {
  Mapping mapping;
  PhasePlace place;
};
std::vector<PhaseMapping> phase_mappings(const Conv& op, Index samples);

}  // namespace pragmanet::cpu
