#include "backend/tuned/gpu/backend.hpp"

#include <algorithm>

#include "backend/loops/kernels.hpp"
#include "backend/tuned/gpu/conv.hpp"
#include "core/error.hpp"

namespace pragmanet::gpu {
namespace {

class PoolKernel final : public Kernel {
 public:
  PoolKernel(const Grid& grid, const MaxPool& op, const Request& request)
      : grid_(grid), op_(op), request_(request) {}

  Needs needs() const override {
    return {.state_bytes = bytes_of<Winner>(request_.slice * op_.output().size()),
            .backward_reads_inputs = false,
            .backward_reads_outputs = false};
  }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    pool_forward(grid_, op_, call.samples, t.x, t.y, array_at<Winner>(call.state, 0));
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    pool_backward(grid_, op_, call.samples, array_at<Winner>(call.state, 0), t.dy, t.dx,
                  request_.input_gradient == Write::add);
  }

 private:
  Grid grid_;
  MaxPool op_;
  Request request_;
};

/// Fused, it writes its gradient in the forward pass, which saves a launch: nothing runs between a loss's
/// passes.
class SoftmaxKernel final : public Kernel {
 public:
  SoftmaxKernel(const Grid& grid, const SoftmaxLoss& op, const Request& request)
      : grid_(grid),
        classes_(op.input.size()),
        add_(request.input_gradient == Write::add),
        fused_(request.fuse && request.input_gradient == Write::overwrite) {}

  Needs needs() const override { return {}; }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    softmax_loss(grid_, classes_, call.samples, call.batch, t.x, t.labels, t.y, t.losses,
                 fused_ ? t.dx : nullptr);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    if (!fused_)
      loops::softmax_backward(grid_.device, classes_, call.samples, call.batch, t.y, t.labels, t.dx, add_);
  }

 private:
  Grid grid_;
  int classes_;
  bool add_, fused_;
};

class SgdKernel final : public UpdateKernel {
 public:
  SgdKernel(const Grid& grid, std::vector<UpdateRange> ranges) : grid_(grid), ranges_(std::move(ranges)) {}

  void update(const UpdateCall& call) override {
    for (const auto& [elements, decay] : ranges_) {
      sgd_update(grid_, elements.size(), call.rate, call.momentum, decay,
                 static_cast<const float*>(call.gradients) + elements.begin,
                 static_cast<float*>(call.velocity) + elements.begin,
                 static_cast<float*>(call.weights) + elements.begin);
    }
  }

 private:
  Grid grid_;
  std::vector<UpdateRange> ranges_;
};

/// The kernels index with 32 bits. This leaves room for borders, and for the last tile's overhang.
constexpr Index kLargestTensor = Index{1} << 30;

/// A ReLU of its own is left to `loops`, whose sweep is already coalesced.
class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(Engine engine) : engine_(std::move(engine)) {}

  std::string name() const override { return "tuned"; }

  std::string description() const override {
    if (!engine_.shape) return name();
    const TileShape& shape = kTileShapes[*engine_.shape];
    return fmt::format("{} ({} x {})", name(), shape.rows(), shape.columns());
  }

  Arithmetic arithmetic() const override { return {.precision = engine_.precision}; }

  std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) override {
    if (largest_tensor(run.front(), request.slice) > kLargestTensor) return nullptr;
    if (const auto* conv = std::get_if<Conv>(&run.front())) {
      const auto* pool = request.fuse && run.size() > 1 ? std::get_if<MaxPool>(&run[1]) : nullptr;
      return plan_conv(engine_, *conv, pool && can_fuse(*pool) ? std::optional(*pool) : std::nullopt,
                       request);
    }
    if (const auto* dense = std::get_if<Dense>(&run.front())) {  // A convolution of one pixel.
      return plan_conv(engine_, {{dense->input.size()}, dense->outputs, {}, dense->activation}, {}, request);
    }
    if (engine_.shape) return nullptr;
    if (const auto* pool = std::get_if<MaxPool>(&run.front()); pool && pool->window.area() <= kNoWinner) {
      return std::make_unique<PoolKernel>(engine_.grid, *pool, request);
    }
    const auto* softmax = std::get_if<SoftmaxLoss>(&run.front());
    return softmax ? std::make_unique<SoftmaxKernel>(engine_.grid, *softmax, request) : nullptr;
  }

  std::unique_ptr<UpdateKernel> plan_update(const std::vector<UpdateRange>& ranges) override {
    const bool aligned =
        std::ranges::all_of(ranges, [](const UpdateRange& range) { return range.elements.begin % 4 == 0; });
    return aligned && !engine_.shape ? std::make_unique<SgdKernel>(engine_.grid, ranges) : nullptr;
  }

 private:
  Engine engine_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(const Device& device, Precision precision,
                                      std::optional<int> tile_shape) {
  const Grid grid{device.id, device.kind == Device::Kind::gpu ? 0 : host_threads()};
  if (!teams_are_whole(grid)) {
    throw Error(
        "the tiles of tuned need teams of their own size; unset OMP_TEAMS_THREAD_LIMIT, or use --backend "
        "loops");
  }
  return std::make_shared<GpuBackend>(Engine{device, grid, precision, tile_shape});
}

double spin_tensor_cores(const Device& device, Precision precision, Index rounds, float* sink) {
  const Grid grid{device.id};
  if (!teams_are_whole(grid)) return 0;
  return (precision == Precision::tf32 ? spin<Precision::tf32> : spin<Precision::bf16>)(grid, rounds, sink);
}

}  // namespace pragmanet::gpu
