#include "backend/tuned/gpu/backend.hpp"

#include "backend/lstm.hpp"
#include "backend/tuned/gpu/conv.hpp"
#include "backend/tuned/gpu/layers.hpp"
#include "core/error.hpp"

namespace pragmanet::gpu {
namespace {

/// The kernels index with 32 bits. This leaves room for borders, and for the last tile's overhang.
constexpr Index kLargestTensor = Index{1} << 30;

/// Dropout, embedding, an LSTM's cells and the adaptive optimizers are left to `loops`, whose sweeps are
/// coalesced.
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
      return plan_conv(engine_, *conv, pool && can_fuse(*conv, *pool) ? std::optional(*pool) : std::nullopt,
                       request);
    }
    if (const auto* dense = std::get_if<Dense>(&run.front())) {  // A convolution of one pixel.
      return plan_conv(engine_, {{dense->input.size()}, dense->outputs, {}, dense->activation, dense->bias},
                       {}, request);
    }
    if (engine_.shape) return nullptr;
    if (const auto* lstm = std::get_if<Lstm>(&run.front()))
      return LstmKernel<float>::plan(*this, engine_.device.id, *lstm, request);
    return plan_layer(engine_, run.front(), request);
  }

  std::unique_ptr<UpdateKernel> plan_update(const UpdateRule& rule,
                                            const std::vector<UpdateRange>& ranges) override {
    return engine_.shape ? nullptr : gpu::plan_update(engine_.grid, rule, ranges);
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
