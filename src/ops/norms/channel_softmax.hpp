#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// The softmax of each pixel's channels, or its logarithm, in the middle of a network.
struct ChannelSoftmax {
  static constexpr std::string_view kName = "channel_softmax";
  Shape input;
  bool logarithm = false;

  Shape output() const { return input; }
  Kernel::Needs needs() const { return {.backward_reads_inputs = false}; }
  bool operator==(const ChannelSoftmax&) const = default;

  static ChannelSoftmax read(const auto& in) {
    in.allow({"logarithm"});
    return {in.only_input(), in.flag("logarithm", false)};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {{"odd sizes", {ChannelSoftmax{{19, 5, 3}}}, 3, kQuick},
            {"its logarithm", {ChannelSoftmax{{5, 2}, true}}, 3}};
  }
};

namespace loops {

template <class T>
void channel_softmax_forward(int device, bool logarithm, Index rows, Index C, const T* x, T* y) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index row = 0; row < rows; ++row) {
    const T* scores = x + row * C;
    T top = scores[0], sum = 0;
    for (Index c = 1; c < C; ++c) top = scores[c] > top ? scores[c] : top;
    for (Index c = 0; c < C; ++c) sum += std::exp(scores[c] - top);
    for (Index c = 0; c < C; ++c)
      y[row * C + c] = logarithm ? scores[c] - top - std::log(sum) : std::exp(scores[c] - top) / sum;
  }
}

template <class T>
void channel_softmax_backward(int device, bool logarithm, Index rows, Index C, const T* y, const T* dy, T* dx,
                              bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(y, dy, dx)
  for (Index row = 0; row < rows; ++row) {
    T sum = 0;
    for (Index at = row * C; at < (row + 1) * C; ++at) sum += dy[at] * (logarithm ? 1 : y[at]);
    for (Index at = row * C; at < (row + 1) * C; ++at)
      dx[at] = (add ? dx[at] : 0) + (logarithm ? dy[at] - std::exp(y[at]) * sum : y[at] * (dy[at] - sum));
  }
}

template <class T>
class LoopsKernel<T, ChannelSoftmax> final : public OpKernel<ChannelSoftmax, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    channel_softmax_forward(engine_.id, op_.logarithm, call.samples * op_.input.pixels(), op_.input.channels,
                            t.x, t.y);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    channel_softmax_backward<T>(engine_.id, op_.logarithm, call.samples * op_.input.pixels(),
                                op_.input.channels, t.y, t.dy, t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
