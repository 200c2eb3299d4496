#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// Cross-entropy against a target for each class. If it is `binary`, each class has a sigmoid of its own, and
/// the loss is their mean. Otherwise they share a softmax: training takes that form in place of SoftmaxLoss
/// where labels are mixed or weighted, and so the targets may have any sum.
struct CrossEntropy {
  static constexpr std::string_view kName = "cross_entropy";
  Shape input;
  bool binary = true;

  Shape output() const { return input; }
  bool operator==(const CrossEntropy&) const = default;
  std::vector<TensorSpec> inputs() const { return {{input}, {input, TensorSpec::Type::target}}; }

  static constexpr std::array kTypes{"binary_cross_entropy"};
  static CrossEntropy read(const auto& in) {
    in.allow({});
    in.require(in.only_input().pixels() == 1, "",
               "this loss takes one score for each class, but gets {}; put a dense layer before it",
               to_string(in.only_input()));
    return {in.only_input()};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {{"binary", {CrossEntropy{{13}}}, 5, kQuick},
            {"of a softmax", {CrossEntropy{{37}, false}}, 3, kQuick}};
  }
};

namespace loops {

// x, y and the targets are [samples][C].

template <class T>
void cross_entropy_forward(int device, bool binary, Index C, Index samples, const T* x, const T* targets,
                           T* y, T* losses) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, targets, y, losses)
  for (Index n = 0; n < samples; ++n) {
    const Index first = n * C, end = first + C;
    T top = x[first], sum = 0, loss = 0;
    for (Index i = first; i < end && !binary; ++i) top = x[i] > top ? x[i] : top;
    for (Index i = first; i < end && !binary; ++i) sum += std::exp(x[i] - top);
    for (Index i = first; i < end; ++i) {
      y[i] = binary ? sigmoid(x[i]) : std::exp(x[i] - top) / sum;
      loss += binary ? ((x[i] < 0 ? 0 : x[i]) - x[i] * targets[i] + std::log1p(std::exp(-std::abs(x[i])))) / C
                     : targets[i] * (std::log(sum) - (x[i] - top));
    }
    losses[n] = loss;
  }
}

template <class T>
void cross_entropy_backward(int device, bool binary, Index C, Index samples, Index batch, const T* y,
                            const T* targets, T* dx, bool add) {
  const auto terms = static_cast<T>(batch * (binary ? C : 1));
#pragma omp target teams distribute parallel for device(device) is_device_ptr(y, targets, dx)
  for (Index n = 0; n < samples; ++n) {
    T total = binary ? 1 : 0;
    for (Index i = n * C; i < (n + 1) * C && !binary; ++i) total += targets[i];
    for (Index i = n * C; i < (n + 1) * C; ++i)
      dx[i] = (add ? dx[i] : 0) + (total * y[i] - targets[i]) / terms;
  }
}

template <class T>
class LoopsKernel<T, CrossEntropy> final : public OpKernel<CrossEntropy, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    cross_entropy_forward(engine_.id, op_.binary, op_.input.size(), call.samples, t.x, call.input<T>(1), t.y,
                          t.losses);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    cross_entropy_backward<T>(engine_.id, op_.binary, op_.input.size(), call.samples, call.batch, t.y,
                              call.input<T>(1), t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
