// The layers that move or repeat numbers: views, resizing, tensors of their own, and broadcast arithmetic.
#include "backend/tuned/gpu/layers.hpp"

namespace pragmanet::gpu {
namespace {

class BlendKernel final : public Kernel {
 public:
  BlendKernel(const Engine& engine, const Blend& blend, const Request& request)
      : grid_(engine.grid),
        add_(request.input_gradient == Write::add),
        forward_(engine.device, blend),
        backward_(engine.device, request.data_gradient() ? blend.transposed() : Blend{}) {}

  Needs needs() const override { return kReadsNeither; }

  void forward(const Call& call) override {
    blend_runs(grid_, forward_, call.samples, Activations(call).x, Activations(call).y, false);
  }
  void data_gradient(const Call& call) override {
    blend_runs(grid_, backward_, call.samples, Activations(call).dy, Activations(call).dx, add_);
  }

 private:
  Grid grid_;
  bool add_;
  ResidentBlend forward_, backward_;
};

class BroadcastKernel final : public OpKernel<Broadcast, Grid> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    broadcast_sweep(engine_, op_,
                    {.samples = call.samples, .operands = operands(call), .out = Activations(call).y});
  }

  void data_gradient(const Call& call) override {
    for (const int of : {0, 1}) {
      if (request_.gradient_of(of) == Write::skip) continue;
      const bool repeated = (of == 0 ? op_.input : op_.second) != op_.output();
      (repeated ? broadcast_sums : broadcast_sweep)(
          engine_, op_,
          {call.samples, operands(call), Activations(call).dy, of, call.input_gradient<void>(of),
           request_.gradient_of(of) == Write::add});
    }
  }

 private:
  static std::array<const void*, 2> operands(const Call& call) {
    return {call.input<void>(0), call.input<void>(1)};
  }
};

/// In float32. Its gradient is summed as a product's is, with a chunk for each sample.
class FreeTensorKernel final : public OpKernel<FreeTensor, Grid> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    copy_columns(engine_, call.samples, size_, t.w, {0, 0}, t.y, {0, size_}, false);
  }
  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    sum_chunks(engine_,
               {.output = {.c = t.dy},
                .rows = 1,
                .columns = size_,
                .chunks = static_cast<int>(call.samples),
                .chunk_pitch = size_},
               {.c = t.dw, .add = !call.first_slice});
  }

 private:
  int size_ = static_cast<int>(op_.size());
};

}  // namespace

std::unique_ptr<Kernel> plan_movement(const Engine& engine, const Operation& operation,
                                      const Request& request) {
  if (const auto* op = std::get_if<View>(&operation))
    return std::make_unique<BlendKernel>(engine, op->blend(), request);
  if (const auto* op = std::get_if<Resize>(&operation))
    return std::make_unique<BlendKernel>(engine, op->blend(), request);
  if (const auto* op = std::get_if<Broadcast>(&operation))
    return std::make_unique<BroadcastKernel>(engine.grid, *op, request);
  if (const auto* op = std::get_if<Multiply>(&operation))
    return std::make_unique<BroadcastKernel>(
        engine.grid, Broadcast{op->input, op->inputs().back().shape, Broadcast::Kind::multiply}, request);
  if (const auto* op = std::get_if<FreeTensor>(&operation); op && !engine.grid.narrow)
    return std::make_unique<FreeTensorKernel>(engine.grid, *op, request);
  return nullptr;
}

}  // namespace pragmanet::gpu
