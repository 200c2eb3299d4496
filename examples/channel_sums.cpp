// A kernel of your own: a convolution whose inner loops run along the channels, which lie side by side in
// memory. docs/guides/own-kernel.md is the guide.
#include "backend/variant.hpp"

namespace {

using namespace pragmanet;

// x is [N][H][W][C], w is [F][K][K][C] and y is [N][P][Q][F]. All lie on the device.

void conv_forward(int device, const Conv& op, Index N, const float* x, const float* w, const float* b,
                  float* y) {
  const Index H = op.input.height, W = op.input.width, C = op.input.channels, F = op.filters;
  const Index P = op.output().height, Q = op.output().width, K = op.window.width.size,
              pad = op.window.width.before;
  const bool relu = op.activation == Activation::relu;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, w, b, y)
  for (Index pixel = 0; pixel < N * P * Q; ++pixel) {
    for (Index f = 0; f < F; ++f) {
      float sum = b ? b[f] : 0;
      for (Index tap = 0; tap < K * K; ++tap) {
        const Index row = pixel / Q % P + tap / K - pad, column = pixel % Q + tap % K - pad;
        if (row < 0 || row >= H || column < 0 || column >= W) continue;
        const float *in = x + ((pixel / Q / P * H + row) * W + column) * C,
                    *weights = w + (f * K * K + tap) * C;
#pragma omp simd reduction(+ : sum)
        for (Index c = 0; c < C; ++c) sum += in[c] * weights[c];
      }
      y[pixel * F + f] = relu && sum < 0 ? 0 : sum;
    }
  }
}

/// A thread owns one tap of one filter, so no two write the same number, and a run repeats bit for bit.
void conv_weight_gradient(int device, const Conv& op, Index N, const float* x, const float* dy, float* dw,
                          bool add) {
  const Index H = op.input.height, W = op.input.width, C = op.input.channels, F = op.filters;
  const Index P = op.output().height, Q = op.output().width, K = op.window.width.size,
              pad = op.window.width.before;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, dy, dw)
  for (Index f = 0; f < F; ++f) {
    for (Index tap = 0; tap < K * K; ++tap) {
      float* sums = dw + (f * K * K + tap) * C;
      for (Index c = 0; c < C && !add; ++c) sums[c] = 0;
      for (Index line = 0; line < N * P; ++line) {
        const Index row = line % P + tap / K - pad;
        for (Index q = 0; q < Q && row >= 0 && row < H; ++q) {
          const Index column = q + tap % K - pad;
          if (column < 0 || column >= W) continue;
          const float *in = x + ((line / P * H + row) * W + column) * C,
                      gradient = dy[(line * Q + q) * F + f];
#pragma omp simd
          for (Index c = 0; c < C; ++c) sums[c] += gradient * in[c];
        }
      }
    }
  }
}

/// The plain loops still undo the activation, and compute the input's gradient.
class ChannelSums final : public PlainKernel {
 public:
  ChannelSums(const Device& device, const Conv& op, const Request& request)
      : PlainKernel(device, op, request), device_(device.id), op_(op) {}

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    conv_forward(device_, op_, call.samples, t.x, static_cast<const float*>(call.parameters[0].value), t.b,
                 t.y);
  }

  /// A batch may come in several slices, and each after the first adds to the gradient.
  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    conv_weight_gradient(device_, op_, call.samples, t.x, t.dy,
                         static_cast<float*>(call.parameters[0].gradient), !call.first_slice);
    if (op_.bias) loops::bias_gradient(device_, op_.output(), call.samples, t.dy, t.db, !call.first_slice);
  }

 private:
  int device_;
  Conv op_;
};

/// It takes square windows with a stride of 1, and leaves the rest to `tuned`.
std::unique_ptr<Kernel> plan(const Device& device, std::span<const Operation> run, const Request& request) {
  const auto* conv = std::get_if<Conv>(&run.front());
  if (!conv || conv->groups > 1 || conv->input.depth > 1 || !conv->activation.is_plain()) return nullptr;
  const Slide& across = conv->window.width;
  if (conv->window != Window{across.size, 1, across.before}) return nullptr;
  return std::make_unique<ChannelSums>(device, *conv, request);
}

const Variant kVariant("channel-sums", plan);

}  // namespace
