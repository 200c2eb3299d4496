// Softmax with cross-entropy, and the sums of a step's losses. A small batch stays on one thread.
#include <cmath>

#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

class SoftmaxLossKernel final : public OpKernel<SoftmaxLoss, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    for_each_sample(call, [&](Index n, Index C) PRAGMANET_INLINE_LAMBDA {
      const float *x = t.x + n * C, top = engine_.largest(C, x);
      float *y = t.y + n * C, expected = (1 - smoothing_) * (x[t.labels[n]] - top);
      if (smoothing_ > 0) expected += smoothing_ / C * sum_of(C, [=](Index c) { return x[c] - top; });
      std::copy_n(x, C, y);
      const float sum = engine_.exponentials(C, top, y);
      for (Index c = 0; c < C; ++c) {
        if (x[c] - top < -kExpReach) y[c] = std::exp(x[c] - top);
      }
      write_or_add(false, C, y, [=](Index c) { return y[c] / sum; });
      t.losses[n] = std::log(sum) - expected;
    });
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const float others = smoothing_ / classes_, own = 1 - smoothing_ + others, batch = call.batch;
    for_each_sample(call, [&](Index n, Index C) PRAGMANET_INLINE_LAMBDA {
      const float* y = t.y + n * C;
      const Index label = t.labels[n];
      write_or_add(add_, C, t.dx + n * C,
                   [=](Index c) { return (y[c] - (c == label ? own : others)) / batch; });
    });
  }

 private:
  /// Users read the probabilities, so the smallest are kept too.
  template <class Body>
  void for_each_sample(const Call& call, const Body& body) const {
    const auto run = [&](Range samples) {
      vectorised(engine_, [&] {
        for (Index n = samples.begin; n < samples.end; ++n) body(n, classes_);
      });
    };
    for_each_range(call.samples, classes_, run, Subnormals::kept);
  }

  Index classes_ = op_.input.size();
  float smoothing_ = request_.training ? static_cast<float>(op_.smoothing) : 0;
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const SoftmaxLoss& op, const Request& request) {
  return std::make_unique<SoftmaxLossKernel>(tiles, op, request);
}

void add_losses(const LossCall& call) {
  if (!call.add) std::fill_n(call.sums, kLossSums, 0.0);
  for (Index n = 0; n < call.samples; ++n) call.sums[n % kLossSums] += call.losses[n];
}

}  // namespace pragmanet::cpu
