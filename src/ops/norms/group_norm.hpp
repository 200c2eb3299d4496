#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// Each group of a sample's channels is brought to a mean of 0 and a variance of 1, over all its pixels or in
/// each pixel alone. That is group norm, instance norm if a group is one channel, and layer norm if it is all
/// of a pixel.
///   parameters  any weight [channels], and then any bias [channels]
struct GroupNorm {
  static constexpr std::string_view kName = "groupnorm";
  Shape input;
  Index groups = 1;
  bool per_pixel = false;
  double epsilon = 1e-5;
  bool weight = true, bias = true;

  Shape output() const { return input; }
  Kernel::Needs needs() const { return {.backward_reads_outputs = false}; }
  bool operator==(const GroupNorm&) const = default;
  /// Of those that are measured together.
  Index pixels() const { return per_pixel ? 1 : input.pixels(); }
  /// A sample has so many means.
  Index sets() const { return input.pixels() / pixels() * groups; }

  std::vector<ParameterSpec> parameters() const {
    return weight ? filters_and_bias(ParameterSpec::Role::scale, input.channels, {}, bias)
                  : std::vector<ParameterSpec>{};
  }

  static constexpr std::array kTypes{"groupnorm", "instancenorm", "layernorm"};
  static GroupNorm read(const auto& in) {
    in.is("groupnorm") ? in.allow({"groups", "epsilon", "affine", "bias"})
                       : in.allow({"epsilon", "affine", "bias"});
    const Shape& input = in.only_input();
    const Index groups = in.is("groupnorm")   ? in.number("groups", kExtent)
                         : in.is("layernorm") ? 1
                                              : input.channels;
    in.require(input.channels % groups == 0, "groups", "{} groups must divide the {} channels", groups,
               input.channels);
    const bool affine = in.flag("affine", true);
    return {input,
            groups,
            in.is("layernorm"),
            in.number("epsilon", kNonNegative, 1e-5),
            affine,
            affine && in.flag("bias", true)};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"layer norm", {GroupNorm{{37, 5, 3}, 1, true}}, 3, kQuick},
        {"groups", {GroupNorm{{21, 5, 3}, 3}}, 3, kQuick},
        {"instances", {GroupNorm{{12, 5, 3}, 12}}, 2, kQuick},
        {"instances of a volume, plain", {GroupNorm{{5, 3, 4, 2}, 5, false, 1e-3, false, false}}, 2},
        {"layer norm of many pixels, no bias", {GroupNorm{{16, 31, 9}, 1, true, 1e-6, true, kNoBias}}, 3},
    };
  }
};

namespace loops {

// x is [blocks][P][groups][K]: a block is a sample, or else a pixel. `moments` is [blocks][groups][2], a mean
// and one over a deviation.

template <class T>
void group_norm_forward(int device, const GroupNorm& op, Index samples, const T* x, const T* w, const T* b,
                        T* moments, T* y) {
  const Index sets = samples * op.sets(), P = op.pixels(), G = op.groups, C = op.input.channels, K = C / G;
  const double epsilon = op.epsilon;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, w, b, moments, y)
  for (Index set = 0; set < sets; ++set) {
    const Index channel = set % G * K, first = set / G * P * C + channel;
    double sum = 0, squares = 0;
    for (Index i = 0; i < P * K; ++i) sum += x[first + i / K * C + i % K];
    const T mean = static_cast<T>(sum / (P * K));
    for (Index i = 0; i < P * K; ++i) {
      const T centred = x[first + i / K * C + i % K] - mean;
      squares += centred * centred;
    }
    const T inverse = 1 / std::sqrt(static_cast<T>(squares / (P * K) + epsilon));
    moments[2 * set] = mean;
    moments[2 * set + 1] = inverse;
    for (Index i = 0; i < P * K; ++i) {
      const Index at = first + i / K * C + i % K, c = channel + i % K;
      y[at] = (x[at] - mean) * inverse * (w ? w[c] : 1) + (b ? b[c] : 0);
    }
  }
}

template <class T>
void group_norm_weight_gradient(int device, const GroupNorm& op, Index samples, const T* x, const T* moments,
                                const T* dy, T* dw, T* db, bool add) {
  const Index rows = samples * op.input.pixels(), P = op.pixels(), G = op.groups, C = op.input.channels;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, moments, dy, dw, db)
  for (Index c = 0; c < C; ++c) {
    double sum = 0, moment = 0;
    for (Index row = 0; row < rows; ++row) {
      const T* own = moments + 2 * (row / P * G + c / (C / G));
      sum += dy[row * C + c];
      moment += dy[row * C + c] * (x[row * C + c] - own[0]) * own[1];
    }
    dw[c] = (add ? dw[c] : 0) + static_cast<T>(moment);
    if (db) db[c] = (add ? db[c] : 0) + static_cast<T>(sum);
  }
}

template <class T>
void group_norm_data_gradient(int device, const GroupNorm& op, Index samples, const T* x, const T* w,
                              const T* moments, const T* dy, T* dx, bool add) {
  const Index sets = samples * op.sets(), P = op.pixels(), G = op.groups, C = op.input.channels, K = C / G;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, w, moments, dy, dx)
  for (Index set = 0; set < sets; ++set) {
    const Index channel = set % G * K, first = set / G * P * C + channel;
    const T mean = moments[2 * set], inverse = moments[2 * set + 1];
    double sum = 0, moment = 0;
    for (Index i = 0; i < P * K; ++i) {
      const Index at = first + i / K * C + i % K;
      const T scaled = dy[at] * (w ? w[channel + i % K] : 1);
      sum += scaled;
      moment += scaled * (x[at] - mean) * inverse;
    }
    const T offset = static_cast<T>(sum / (P * K)), slope = static_cast<T>(moment / (P * K));
    for (Index i = 0; i < P * K; ++i) {
      const Index at = first + i / K * C + i % K;
      dx[at] = (add ? dx[at] : 0) +
               inverse * (dy[at] * (w ? w[channel + i % K] : 1) - offset - (x[at] - mean) * inverse * slope);
    }
  }
}

template <class T>
class LoopsKernel<T, GroupNorm> final : public OpKernel<GroupNorm, Device> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override {
    return op_.needs().with_state(bytes_of<T>(2 * request_.slice * op_.sets()));
  }

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    group_norm_forward(engine_.id, op_, call.samples, t.x, t.w, t.b, array_at<T>(call.state, 0), t.y);
  }
  void weight_gradient(const Call& call) override {
    const Tensors<T> t(call);
    group_norm_weight_gradient<T>(engine_.id, op_, call.samples, t.x, array_at<T>(call.state, 0), t.dy, t.dw,
                                  t.db, !call.first_slice);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    group_norm_data_gradient<T>(engine_.id, op_, call.samples, t.x, t.w, array_at<T>(call.state, 0), t.dy,
                                t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
