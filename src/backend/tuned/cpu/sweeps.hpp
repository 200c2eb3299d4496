// Single sweeps over memory that stand beside the matrix products.
#pragma once

#include "backend/tuned/cpu/parallel.hpp"
#include "ops/op_kernel.hpp"

namespace pragmanet::cpu {

/// total [count] gets the sum, in order, of `chunks` arrays that lie `stride` apart.
void sum_chunks(const Tiles& tiles, const float* first, Index chunks, Index stride, Index count, float* total,
                bool add);

/// Every row of y [rows][columns] becomes `row`, or zeros if that is null.
void repeat_row(Index rows, Index columns, const float* row, float* y);

/// y += weight x. Runs on one thread.
PRAGMANET_INLINE void add_scaled(Index count, float weight, const float* x, float* y) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) y[i] += weight * x[i];
}

/// Whether a tensor is too large to stay in the caches, and has whole lines in each row.
bool should_stream(Index rows, Index columns);

inline bool fits_an_epilogue(Activation activation) {
  return activation.is_plain() || activation.kind == Activation::Kind::leaky_relu;
}

/// The bias, and the activation if it fits. `finish_activation` applies any other.
Epilogue epilogue_for(Activation activation, const float* bias);
void finish_activation(const Tiles& tiles, Activation activation, Index count, float* y);

/// dx, which may be dy, gets the gradient of an activation's input.
void activation_gradients(const Tiles& tiles, Activation activation, Index count, const float* y,
                          const float* dy, float* dx, bool add);

/// out = gate(x); or, if dy is given, the gradient of x.
void apply_gate(const Tiles& tiles, Gate gate, Index count, const float* x, const float* dy, float* out,
                bool add);

constexpr Index bias_chunks(Index rows) { return chunks_within(rows / 32); }

/// db [columns] is the sum of the rows of dy [rows][columns]. `scratch` holds a row for each of their chunks.
void bias_gradient(const Tiles& tiles, Index rows, Index columns, const float* dy, float* scratch, float* db,
                   bool add);

/// A layer whose products end in a bias and an activation.
template <class Op>
class ProductKernel : public OpKernel<Op, const Tiles&> {
 public:
  using OpKernel<Op, const Tiles&>::OpKernel;

  void begin_backward(const Call& call) override {
    const Tensors<float> t(call);
    const Activation activation = this->op_.activation;
    if (activation != Activation::none)
      activation_gradients(this->engine_, activation, this->outputs(call), t.y, t.dy, t.dy, false);
  }

 protected:
  void finish_activation(const Call& call) const {
    cpu::finish_activation(this->engine_, this->op_.activation, this->outputs(call), Tensors<float>(call).y);
  }

  Index bias_scratch_bytes() const {
    const Shape output = this->op_.output();
    return bytes_of<float>(bias_chunks(this->request_.slice * output.pixels()) * output.channels);
  }

  /// It uses so many bytes of the workspace, from `scratch` on.
  void bias_gradient(const Call& call, Index scratch = 0) const {
    const Tensors<float> t(call);
    const Shape output = this->op_.output();
    if (this->op_.bias)
      cpu::bias_gradient(this->engine_, call.samples * output.pixels(), output.channels, t.dy,
                         array_at<float>(call.workspace, scratch), t.db, !call.first_slice);
  }
};

/// A convolution whose forward pass can end in any epilogue.
class ConvForward : public ProductKernel<Conv> {
 public:
  using ProductKernel::ProductKernel;

  /// It reads no parameter but the weights.
  virtual void convolve(const Call& call, const Epilogue& epilogue) = 0;

  void forward(const Call& call) override {
    convolve(call, epilogue_for(op_.activation, Tensors<float>(call).b));
    finish_activation(call);
  }
};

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

/// Runs on one thread. The rows are counted through all planes, and the pointers are to whole images.
void frame_rows(const Frame& frame, Range outer_rows, const float* image, float* framed);

void frame_images(const Frame& frame, Index samples, const float* images, float* framed);

}  // namespace pragmanet::cpu
