// Padding. x is [N][D][H][W][C] and y is [N][O][P][Q][C].
#include "backend/loops/kernels.hpp"

namespace pragmanet::loops {

template <class T>
void pad_forward(int device, const Pad& op, Index samples, const T* x, T* y) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const Index front = op.window.depth.before, top = op.window.height.before, left = op.window.width.before;
  const T value = op.value;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(x, y)
  for (Index n = 0; n < samples; ++n) {
    for (Index plane = -front; plane < O - front; ++plane) {
      for (Index row = -top; row < P - top; ++row) {
        for (Index column = -left; column < Q - left; ++column) {
          for (Index c = 0; c < C; ++c) {
            const bool inside = plane >= 0 && plane < D && row >= 0 && row < H && column >= 0 && column < W;
            y[(((n * O + plane + front) * P + row + top) * Q + column + left) * C + c] =
                inside ? x[(((n * D + plane) * H + row) * W + column) * C + c] : value;
          }
        }
      }
    }
  }
}

template <class T>
void pad_backward(int device, const Pad& op, Index samples, const T* dy, T* dx, bool add) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const Index front = op.window.depth.before, top = op.window.height.before, left = op.window.width.before;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(dy, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index plane = 0; plane < D; ++plane) {
      for (Index row = 0; row < H; ++row) {
        for (Index column = 0; column < W; ++column) {
          for (Index c = 0; c < C; ++c) {
            const Index at = (((n * D + plane) * H + row) * W + column) * C + c;
            dx[at] = (add ? dx[at] : 0) +
                     dy[(((n * O + plane + front) * P + row + top) * Q + column + left) * C + c];
          }
        }
      }
    }
  }
}

FOR_FLOAT_AND_DOUBLE(pad_forward);
FOR_FLOAT_AND_DOUBLE(pad_backward);

}  // namespace pragmanet::loops
