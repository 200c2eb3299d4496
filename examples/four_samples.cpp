// A kernel of your own: a dense layer whose forward pass uses each weight for four samples at once.
// docs/guides/own-kernel.md is the guide.
#include "backend/variant.hpp"

namespace {

using namespace pragmanet;

/// x is [N][I], w is [O][I] and y is [N][O], all resident on `device`. b may be null.
void dense_forward(int device, const Dense& op, Index N, const float* x, const float* w, const float* b,
                   float* y) {
  const Index I = op.input.size(), O = op.outputs;
  const bool relu = op.activation == Activation::relu;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, w, b, y)
  for (Index first = 0; first < N; first += 4) {
    for (Index o = 0; o < O; ++o) {
      const float bias = b ? b[o] : 0;
      float sums[4] = {bias, bias, bias, bias};
      for (Index i = 0; i < I; ++i) {
        for (Index k = 0; k < 4; ++k)
          sums[k] += x[(first + k < N ? first + k : first) * I + i] * w[o * I + i];
      }
      for (Index k = 0; k < 4; ++k) {
        if (first + k < N) y[(first + k) * O + o] = relu && sums[k] < 0 ? 0 : sums[k];
      }
    }
  }
}

/// The backward passes are left to the plain loops.
class FourSamples final : public PlainKernel {
 public:
  FourSamples(const Device& device, const Dense& op, const Request& request)
      : PlainKernel(device, op, request), device_(device.id), op_(op) {}

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    const auto* w = static_cast<const float*>(call.parameters.front().value);
    dense_forward(device_, op_, call.samples, t.x, w, t.b, t.y);
  }

 private:
  int device_;
  Dense op_;
};

std::unique_ptr<Kernel> plan(const Device& device, std::span<const Operation> run, const Request& request) {
  const auto* dense = std::get_if<Dense>(&run.front());
  const bool suits = dense && dense->activation.is_plain();
  return suits ? std::make_unique<FourSamples>(device, *dense, request) : nullptr;
}

const Variant kVariant("four-samples", plan);

}  // namespace
