// Single sweeps over memory that stand beside the matrix products.
#pragma once

#include "backend/kernel.hpp"
#include "backend/tuned/cpu/tiles.hpp"

namespace pragmanet::cpu {

/// out [count] = epilogue(the sum, in order, of `chunks` arrays that lie `stride` apart). Runs on one thread.
void add_chunks(const float* first, Index chunks, Index stride, Index count, const Epilogue& epilogue,
                float* out);

/// y += weight x. Runs on one thread.
inline void add_scaled(Index count, float weight, const float* x, float* y) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) y[i] += weight * x[i];
}

inline bool fits_an_epilogue(Activation activation) {
  return activation.is_plain() || activation.kind == Activation::Kind::leaky_relu;
}

/// The bias, and the activation if it fits. `finish_activation` applies any other.
Epilogue epilogue_for(Activation activation, const float* bias);
void finish_activation(const Tiles& tiles, Activation activation, Index count, float* y);

/// dx, which may be dy, gets the gradient of an activation's input.
void deactivate_all(Activation activation, Index count, const float* y, const float* dy, float* dx, bool add);

/// Turns the gradient of an activation's output into that of its input, in place.
void undo_activation(Activation activation, Index count, const float* y, float* dy);

/// db [columns] is the sum of the rows of dy [rows][columns]. `scratch` holds kBiasChunks rows.
inline constexpr Index kBiasChunks = 32;
void bias_gradient(Index rows, Index columns, const float* dy, float* scratch, float* db, bool add);

/// Where an image lies inside a larger one that is zero elsewhere.
struct Frame {
  Shape inner;
  Shape outer;
  Index front, top, left;  ///< The pixels before it along each axis.

  bool has_border() const { return outer != inner; }
  Index row_stride() const { return outer.width * outer.channels; }
  Index plane_stride() const { return outer.height * row_stride(); }
  Index row_start(Index inner_plane, Index inner_row) const {
    return (inner_plane + front) * plane_stride() + (inner_row + top) * row_stride() + left * outer.channels;
  }
};

/// Runs on one thread. The pointers are to whole images.
void frame_plane(const Frame& frame, Index outer_plane, const float* image, float* framed);

void frame_images(const Frame& frame, Index samples, const float* images, float* framed);

}  // namespace pragmanet::cpu
