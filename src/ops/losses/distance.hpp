#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// The mean squared or absolute difference from a target of the same size.
struct DistanceLoss {
  static constexpr std::string_view kName = "distance";
  Shape input;
  bool squared = true;

  Shape output() const { return input; }
  bool operator==(const DistanceLoss&) const = default;
  std::vector<TensorSpec> inputs() const { return {{input}, {input, TensorSpec::Type::target}}; }

  static constexpr std::array kTypes{"squared_error", "absolute_error"};
  static DistanceLoss read(const auto& in) {
    in.allow({"target"});
    return {in.only_input(), in.is("squared_error")};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"squared", {DistanceLoss{{13}}}, 5, kQuick},
        {"absolute", {DistanceLoss{{2, 3, 5}, false}}, 3, kQuick},
    };
  }
};

namespace loops {

template <class T>
void distance_forward(int device, const DistanceLoss& op, Index samples, const T* x, const T* targets, T* y,
                      T* losses) {
  const Index size = op.input.size();
  const bool squared = op.squared;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, targets, y, losses)
  for (Index n = 0; n < samples; ++n) {
    double sum = 0;
    for (Index i = n * size; i < (n + 1) * size; ++i) {
      const T difference = x[i] - targets[i];
      sum += squared ? difference * difference : std::abs(difference);
      y[i] = x[i];
    }
    losses[n] = static_cast<T>(sum / static_cast<double>(size));
  }
}

template <class T>
void distance_backward(int device, const DistanceLoss& op, Index samples, Index batch, const T* x,
                       const T* targets, T* dx, bool add) {
  const Index count = samples * op.input.size();
  const auto terms = static_cast<T>(batch * op.input.size());
  const bool squared = op.squared;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, targets, dx)
  for (Index i = 0; i < count; ++i) {
    const T difference = x[i] - targets[i], sign = difference > 0 ? 1 : difference < 0 ? -1 : 0;
    dx[i] = (add ? dx[i] : 0) + (squared ? 2 * difference : sign) / terms;
  }
}

template <class T>
class LoopsKernel<T, DistanceLoss> final : public OpKernel<DistanceLoss, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    distance_forward(engine_.id, op_, call.samples, t.x, call.input<T>(1), t.y, t.losses);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    distance_backward(engine_.id, op_, call.samples, call.batch, t.x, call.input<T>(1), t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
