// What the operations that only move or mix their input share.
#pragma once

#include <algorithm>

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// A sample is cut into runs of `run` numbers. Run r of the result is the sum over the terms t from starts[r]
/// to starts[r + 1] of weights[t] times the source's run places[t].
struct Blend {
  Index run = 1, source_runs = 0;
  std::vector<std::int32_t> starts{0}, places;
  std::vector<float> weights;

  Index runs() const { return std::ssize(starts) - 1; }
  void add_term(Index place, double weight = 1) {
    places.push_back(static_cast<std::int32_t>(place));
    weights.push_back(static_cast<float>(weight));
  }
  void end_run() { starts.push_back(static_cast<std::int32_t>(places.size())); }

  /// The gradient's.
  Blend transposed() const {
    Blend back{run, runs(), std::vector<std::int32_t>(source_runs + 1), places, weights};
    for (const Index place : places) ++back.starts[place + 1];
    std::partial_sum(back.starts.begin(), back.starts.end(), back.starts.begin());
    std::vector<std::int32_t> next = back.starts;
    for (std::int32_t r = 0; r < runs(); ++r) {
      for (Index t = starts[r]; t < starts[r + 1]; ++t) {
        back.places[next[places[t]]] = r;
        back.weights[next[places[t]]++] = weights[t];
      }
    }
    return back;
  }
};

/// A Blend's tables on a device.
struct ResidentBlend {
  ResidentBlend(const Device& device, const Blend& blend)
      : run(blend.run),
        runs(blend.runs()),
        source_runs(blend.source_runs),
        starts(upload(device, blend.starts)),
        places(upload(device, blend.places)),
        weights(upload(device, blend.weights)) {}

  Index run, runs, source_runs;
  Buffer starts, places, weights;
};

namespace loops {

template <class T>
void blend_runs(int device, const ResidentBlend& blend, Index samples, const T* x, T* y, bool add) {
  const Index C = blend.run, R = blend.runs, S = blend.source_runs;
  const std::int32_t *starts = blend.starts.data<std::int32_t>(), *places = blend.places.data<std::int32_t>();
  const float* weights = blend.weights.data<float>();
#pragma omp target teams distribute parallel for collapse(3) device(device) \
    is_device_ptr(starts, places, weights, x, y)
  for (Index n = 0; n < samples; ++n) {
    for (Index r = 0; r < R; ++r) {
      for (Index c = 0; c < C; ++c) {
        T sum = add ? y[(n * R + r) * C + c] : 0;
        for (Index t = starts[r]; t < starts[r + 1]; ++t) sum += weights[t] * x[(n * S + places[t]) * C + c];
        y[(n * R + r) * C + c] = sum;
      }
    }
  }
}

/// For an operation with a `blend()`.
template <class T, class Op>
class BlendKernel : public OpKernel<Op, Device> {
 public:
  BlendKernel(const Device& device, const Op& op, const Request& request)
      : BlendKernel(device, op, request, op.blend()) {}

  void forward(const Call& call) override {
    blend_runs<T>(this->engine_.id, forward_, call.samples, Tensors<T>(call).x, Tensors<T>(call).y, false);
  }
  void data_gradient(const Call& call) override {
    blend_runs<T>(this->engine_.id, backward_, call.samples, Tensors<T>(call).dy, Tensors<T>(call).dx,
                  this->add_);
  }

 private:
  BlendKernel(const Device& device, const Op& op, const Request& request, const Blend& blend)
      : OpKernel<Op, Device>(device, op, request),
        forward_(device, blend),
        backward_(device, request.data_gradient() ? blend.transposed() : Blend{}) {}

  ResidentBlend forward_, backward_;
};

}  // namespace loops
}  // namespace pragmanet
