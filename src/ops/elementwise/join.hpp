#pragma once

#include "core/random.hpp"
#include "ops/elementwise/activate.hpp"

namespace pragmanet {

/// The sum or the mean of several inputs of one shape, and then any ReLU. In training a mean leaves out each
/// input at `drop_rate`, for a whole step, but keeps at least one.
struct Join {
  static constexpr std::string_view kName = "join";
  Shape input;
  Index count = 2;
  bool relu = false;
  bool mean = false;
  double drop_rate = 0;
  Index stream = 0;

  Shape output() const { return input; }
  Kernel::Needs needs() const { return {.backward_reads_inputs = false, .backward_reads_outputs = relu}; }
  bool operator==(const Join&) const = default;
  bool keeps_integers() const { return !mean; }
  std::vector<TensorSpec> inputs() const { return std::vector<TensorSpec>(count, {input}); }

  static constexpr std::array kTypes{"add", "mean"};
  static Join read(const auto& in) {
    const bool mean = in.is("mean");
    mean ? in.allow({"activation", "drop"}) : in.allow({"activation"});
    return {in.branches(false),          std::ssize(in.inputs), in.with_relu(), mean,
            in.number("drop", kRate, 0), mean ? in.position : 0};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"sum", {Join{{3, 5, 7}, 2, true}}, 3, kQuick},
        {"mean with dropped paths", {Join{{4, 3, 3}, 4, false, true, 0.5, 1}}, 2, kQuick},
        {"mean that would drop all", {Join{{33, 17, 19}, 3, true, true, 1}}, 2},
    };
  }
};

/// What a join multiplies input `which` by in this call.
inline double join_weight(const Join& op, bool training, const Call& call, Index which) {
  if (!op.mean) return 1;
  const Random random(call.seed, Random::Purpose::dropout, op.stream);
  const Index first = call.step * (op.count + 1);
  const auto survives = [&](Index i) {
    return !training || (random.uniform(first + i) + 1) / 2 >= op.drop_rate;
  };
  Index survivors = 0;
  for (Index i = 0; i < op.count; ++i) survivors += survives(i) ? 1 : 0;
  if (survivors == 0) return which == random.below(op.count, first + op.count) ? 1 : 0;
  return survives(which) ? 1.0 / survivors : 0;
}

namespace loops {

/// y = weight x. A weight of 0 doesn't read x.
template <class T>
void scale(int device, Index count, T weight, const T* x, T* y, bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < count; ++i) y[i] = (add ? y[i] : 0) + (weight == 0 ? 0 : weight * x[i]);
}

SHARED_LOOPS(scale);

template <class T>
class LoopsKernel<T, Join> final : public OpKernel<Join, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    for (Index i = 0; i < op_.count; ++i) {
      scale<T>(engine_.id, outputs(call), join_weight(op_, request_.training, call, i), call.input<T>(i), t.y,
               i > 0);
    }
    if (op_.relu) activation_forward(engine_.id, Activation::relu, outputs(call), t.y, t.y);
  }
  void begin_backward(const Call& call) override {
    to_activation_input<T>(engine_.id, {op_.relu ? Activation::Kind::relu : Activation::Kind::none},
                           outputs(call), call);
  }
  void data_gradient(const Call& call) override {
    for (Index i = 0; i < op_.count; ++i) {
      if (request_.gradient_of(i) == Write::skip) continue;
      scale<T>(engine_.id, outputs(call), join_weight(op_, request_.training, call, i), Tensors<T>(call).dy,
               call.input_gradient<T>(i), request_.gradient_of(i) == Write::add);
    }
  }
};

}  // namespace loops
}  // namespace pragmanet
