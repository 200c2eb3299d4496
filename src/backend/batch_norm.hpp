// Batch norm, for `loops` and `tuned`. They share the work on each channel, and differ in four sweeps.
#pragma once

#include <functional>

#include "backend/kernel.hpp"
#include "backend/loops/kernels.hpp"
#include "device/memory.hpp"

namespace pragmanet {

/// Each is complete on return, and does what `loops` does under its name.
template <class T>
struct NormSweeps {
  std::function<Index(Index samples)> chunks;  ///< It never falls as the samples grow.
  std::function<void(const loops::NormPass<T>&)> sum_values, normalise, sum_gradients, data_gradient;

  static NormSweeps plain(int device) {
    return {[](Index samples) { return samples; }, std::bind_front(loops::norm_sum_values<T>, device),
            std::bind_front(loops::normalise<T>, device),
            std::bind_front(loops::norm_sum_gradients<T>, device),
            std::bind_front(loops::norm_data_gradient<T>, device)};
  }
};

template <class T>
class BatchNormKernel final : public Kernel {
 public:
  BatchNormKernel(int device, const BatchNorm& op, const Request& request, NormSweeps<T> sweeps)
      : device_(device), op_(op), request_(request), sweeps_(std::move(sweeps)) {}

  Needs needs() const override {
    return {.state_bytes = bytes_of<T>(loops::kNormFacts * op_.input.channels),
            .workspace_bytes = bytes_of<T>(2 * sweeps_.chunks(request_.slice) * op_.input.channels),
            .backward_reads_outputs = false};
  }

  void forward(const Call& call) override {
    const loops::NormPass<T> pass = bind(call);
    if (pass.own_statistics) {
      loops::norm_guess_means(device_, pass);
      sweeps_.sum_values(pass);
    }
    loops::norm_statistics(device_, pass, T(op_.epsilon), parameter(call, 0), parameter(call, 1),
                           parameter(call, 2), parameter(call, 3));
    sweeps_.normalise(pass);
  }

  void begin_backward(const Call& call) override {
    const loops::NormPass<T> pass = bind(call);
    sweeps_.sum_gradients(pass);
    loops::norm_total_gradients(device_, pass);
  }

  void weight_gradient(const Call& call) override {
    loops::norm_weight_gradient(device_, bind(call), T(call.samples) / T(call.batch), !call.first_slice,
                                gradient(call, 0), gradient(call, 1), gradient(call, 2), gradient(call, 3));
  }

  void data_gradient(const Call& call) override { sweeps_.data_gradient(bind(call)); }

 private:
  static const T* parameter(const Call& call, int which) {
    return static_cast<const T*>(call.parameters[which].value);
  }
  static T* gradient(const Call& call, int which) { return static_cast<T*>(call.parameters[which].gradient); }

  loops::NormPass<T> bind(const Call& call) const {
    const Tensors<T> t(call);
    const Index rows = call.samples * op_.input.pixels();
    return {.rows = rows,
            .channels = op_.input.channels,
            .chunks = sweeps_.chunks(call.samples),
            .own_statistics = request_.training && request_.weight_gradient && rows > 1,
            .relu = op_.relu,
            .add = request_.input_gradient == Write::add,
            .x = t.x,
            .y = t.y,
            .dy = t.dy,
            .dx = t.dx,
            .sums = array_at<T>(call.workspace, 0),
            .facts = array_at<T>(call.state, 0)};
  }

  int device_;
  BatchNorm op_;
  Request request_;
  NormSweeps<T> sweeps_;
};

}  // namespace pragmanet
