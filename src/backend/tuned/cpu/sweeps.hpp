// Single sweeps over memory that stand beside the matrix products.
#pragma once

#include "backend/kernel.hpp"
#include "backend/tuned/cpu/tiles.hpp"

namespace pragmanet::cpu {

/// out [count] = epilogue(the sum, in order, of `chunks` arrays that lie `stride` apart). Runs on one thread.
void add_chunks(const float* first, Index chunks, Index stride, Index count, const Epilogue& epilogue,
                float* out);

/// Turns the gradient of an activation's output into that of its input, in place.
void undo_activation(Activation activation, Index count, const float* y, float* dy);

/// db [columns] is the sum of the rows of dy [rows][columns]. `scratch` holds kBiasChunks rows.
inline constexpr Index kBiasChunks = 32;
void bias_gradient(Index rows, Index columns, const float* dy, float* scratch, float* db, bool add);

/// Where an image lies inside a larger one that is zero elsewhere.
struct Frame {
  Shape inner;
  Shape outer;
  Index margin;  ///< Rows above it, and columns to its left.

  Index row_stride() const { return outer.width * outer.channels; }
  Index row_start(Index inner_row) const {
    return (inner_row + margin) * row_stride() + margin * outer.channels;
  }
};

void frame_images(const Frame& frame, Index samples, const float* images, float* framed);

void sgd_update(const UpdateRange& range, const UpdateCall& call);

}  // namespace pragmanet::cpu
