#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// Softmax with cross-entropy, against labels. Training spreads `smoothing` of each label over all classes.
struct SoftmaxLoss {
  static constexpr std::string_view kName = "softmax";
  Shape input;
  double smoothing = 0;

  Shape output() const { return input; }
  bool operator==(const SoftmaxLoss&) const = default;
  std::vector<TensorSpec> inputs() const { return {{input}, {Shape{}, TensorSpec::Type::label}}; }

  static SoftmaxLoss read(const auto& in) {
    in.allow({"smoothing"});
    in.require(in.only_input().pixels() == 1, "",
               "softmax takes one score for each class, but gets {}; put a dense layer before it",
               to_string(in.only_input()));
    return {in.only_input(), in.number("smoothing", kRate, 0)};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"smoothed", {SoftmaxLoss{{7}, 0.1}}, 5, kQuick},
        {"ten classes", {SoftmaxLoss{{10}}}, 7, kQuick},
        {"one class", {SoftmaxLoss{{1}}}, 3},
        {"many classes", {SoftmaxLoss{{1001}}}, 5},
        {"many samples", {SoftmaxLoss{{3}}}, 301},
    };
  }
};

namespace loops {

// x and y are [samples][classes].

template <class T>
void softmax_forward(int device, Index classes, T smoothing, Index samples, const T* x,
                     const std::int32_t* labels, T* y, T* losses) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, labels, y, losses)
  for (Index n = 0; n < samples; ++n) {
    const T* scores = x + n * classes;
    T top = scores[0];  // Subtracted from every score, so that no exponential overflows.
    for (Index c = 1; c < classes; ++c) top = scores[c] > top ? scores[c] : top;
    T sum = 0;
    for (Index c = 0; c < classes; ++c) sum += std::exp(scores[c] - top);
    for (Index c = 0; c < classes; ++c) y[n * classes + c] = std::exp(scores[c] - top) / sum;
    T expected = (1 - smoothing) * (scores[labels[n]] - top);
    for (Index c = 0; c < classes && smoothing > 0; ++c)
      expected += smoothing / static_cast<T>(classes) * (scores[c] - top);
    losses[n] = std::log(sum) - expected;
  }
}

/// The gradient of the mean loss over `batch` samples, of which these are some.
template <class T>
void softmax_backward(int device, Index classes, T smoothing, Index samples, Index batch, const T* y,
                      const std::int32_t* labels, T* dx, bool add) {
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(y, labels, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index c = 0; c < classes; ++c) {
      const Index at = n * classes + c;
      const T wanted = (c == labels[n] ? 1 - smoothing : 0) + smoothing / static_cast<T>(classes);
      dx[at] = (add ? dx[at] : 0) + (y[at] - wanted) / static_cast<T>(batch);
    }
  }
}

template <class T>
class LoopsKernel<T, SoftmaxLoss> final : public OpKernel<SoftmaxLoss, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    softmax_forward(engine_.id, op_.input.size(), smoothing(), call.samples, t.x, t.labels, t.y, t.losses);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    softmax_backward(engine_.id, op_.input.size(), smoothing(), call.samples, call.batch, t.y, t.labels, t.dx,
                     add_);
  }

 private:
  T smoothing() const { return request_.training ? T(op_.smoothing) : 0; }
};

SHARED_LOOPS(softmax_backward);

}  // namespace loops
}  // namespace pragmanet
