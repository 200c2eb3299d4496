// Layers that multiply each element: by a constant, or by another input.
#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/parallel.hpp"

namespace pragmanet::cpu {
namespace {

/// body(the place of its first channel) for each pixel.
template <class Body>
void for_each_pixel(Index samples, const Shape& shape, const Body& body) {
  for_each_range(samples * shape.pixels(), shape.channels, [&](Range pixels) {
    for (Index pixel = pixels.begin; pixel < pixels.end; ++pixel) body(pixel * shape.channels);
  });
}

class RescaleKernel final : public Kernel {
 public:
  RescaleKernel(Rescale op, const Request& request)
      : op_(std::move(op)), add_(request.input_gradient == Write::add) {}

  Needs needs() const override { return {.backward_reads_inputs = false}; }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    for_each_pixel(call.samples, op_.input, [&](Index at) {
      const float *scale = op_.scale.data(), *shift = op_.shift.data(), *x = t.x + at, least = op_.least,
                  most = op_.most;
      write_or_add(false, op_.input.channels, t.y + at, [=](Index c) {
        const float value = scale[c] * x[c] + shift[c], raised = value < least ? least : value;
        return raised > most ? most : raised;
      });
    });
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    for_each_pixel(call.samples, op_.input, [&](Index at) {
      const float *scale = op_.scale.data(), *y = t.y + at, *dy = t.dy + at, least = op_.least,
                  most = op_.most;
      write_or_add(add_, op_.input.channels, t.dx + at, [=](Index c) {
        const float gradient = scale[c] * dy[c];
        return y[c] <= least || y[c] >= most ? 0 : gradient;
      });
    });
  }

 private:
  Rescale op_;
  bool add_;
};

class MultiplyKernel final : public Kernel {
 public:
  MultiplyKernel(const Multiply& op, Request request) : op_(op), request_(std::move(request)) {}

  Needs needs() const override { return {.backward_reads_outputs = false}; }

  void forward(const Call& call) override {
    multiply(call, Tensors<float>(call).x, Tensors<float>(call).y, false);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    if (request_.input_gradient != Write::skip)
      multiply(call, t.dy, t.dx, request_.input_gradient == Write::add);
    if (request_.gradient_of(1) == Write::skip) return;
    const Index C = op_.input.channels, P = pixels_per_factor();
    const bool add = request_.gradient_of(1) == Write::add;
    float* gradient = call.input_gradient(1);
    for_each_range(call.samples * op_.input.pixels() / P, P * C, [&](Range groups) {
      for (Index pixel = groups.begin * P; pixel < groups.end * P; ++pixel) {
        const float *x = t.x + pixel * C, *dy = t.dy + pixel * C;
        write_or_add(add || pixel % P > 0, C, gradient + pixel / P * C,
                     [=](Index c) { return x[c] * dy[c]; });
      }
    });
  }

 private:
  Index pixels_per_factor() const { return op_.per_channel ? op_.input.pixels() : 1; }

  void multiply(const Call& call, const float* from, float* to, bool add) const {
    const Index C = op_.input.channels, group_size = pixels_per_factor() * C;
    for_each_pixel(call.samples, op_.input, [&](Index at) {
      const float *x = from + at, *factors = call.input(1) + at / group_size * C;
      write_or_add(add, C, to + at, [=](Index c) { return x[c] * factors[c]; });
    });
  }

  Multiply op_;
  Request request_;
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles&, const Rescale& op, const Request& request) {
  return std::make_unique<RescaleKernel>(op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles&, const Multiply& op, const Request& request) {
  return std::make_unique<MultiplyKernel>(op, request);
}

}  // namespace pragmanet::cpu
