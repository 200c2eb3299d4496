#include "backend/tuned/gpu/backend.hpp"

#include "backend/tuned/gpu/layers.hpp"
#include "core/error.hpp"
#include "device/nvidia/driver.hpp"
#include "device/queue.hpp"

namespace pragmanet::gpu {
namespace {

/// The kernels index with 32 bits. This leaves room for borders, and for the last tile's overhang.
constexpr Index kLargestTensor = Index{1} << 30;

/// For TF32 and BF16. An offload CPU emulates them.
bool has_tensor_cores(const Device& device) {
  return device.kind != Device::Kind::gpu || nvidia::card_size(device.id).architecture >= 80;
}

/// Dropout, embedding, rescaling, an LSTM's cells and the adaptive optimizers are left to `loops`, whose
/// sweeps are coalesced.
class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(const Engine& engine) : engine_(engine), wide_(engine) {
    wide_.grid.narrow = false;
    if (engine.grid.narrow) wide_.precision = Precision::tf32;
  }

  std::string name() const override { return "tuned"; }

  std::string description() const override {
    if (!engine_.shape) return name();
    return fmt::format("{} ({})", name(), name_of(kTileShapes[*engine_.shape]));
  }

  Arithmetic arithmetic() const override { return {.precision = engine_.precision}; }
  bool can_queue() const override { return true; }

  std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) override {
    const Engine& engine = request.scalar == Scalar::bfloat16 ? engine_ : wide_;
    if (largest_tensor(run.front(), request.slice) > kLargestTensor) return nullptr;
    if (const auto* conv = std::get_if<Conv>(&run.front())) {
      const auto* pool = request.fuse && run.size() > 1 ? std::get_if<MaxPool>(&run[1]) : nullptr;
      return plan_conv(engine, *conv, pool && can_fuse(*conv, *pool) ? std::optional(*pool) : std::nullopt,
                       request);
    }
    if (const auto* dense = std::get_if<Dense>(&run.front())) {  // A convolution of one pixel.
      return plan_conv(engine, {{dense->input.size()}, dense->outputs, {}, dense->activation, dense->bias},
                       {}, request);
    }
    if (engine.shape) return nullptr;
    if (const auto* lstm = std::get_if<Lstm>(&run.front())) return plan_lstm(engine.device, *lstm, request);
    if (const auto* transposed = std::get_if<TransposedConv>(&run.front()))
      return plan_transposed(engine.device.id, *transposed, request);
    return plan_layer(engine, run.front(), request);
  }

  UpdateKernel plan_update(const UpdateRule& rule, const std::vector<UpdateRange>& ranges) override {
    return engine_.shape ? nullptr : gpu::plan_update(engine_.grid, rule, ranges);
  }

 private:
  Engine engine_;
  Engine wide_;  // For float32 tensors, which tensor cores take only as TF32.
};

}  // namespace

std::shared_ptr<Backend> make_backend(const Device& device, const BackendOptions& options,
                                      std::optional<int> tile_shape) {
  const bool gpu = device.kind == Device::Kind::gpu;
  const Precision precision = has_tensor_cores(device) ? options.precision : Precision::fp32;
  const Grid grid{device.id, gpu ? 0 : host_threads(), precision == Precision::bf16};
  if (!teams_are_whole(grid)) {
    throw Error(
        "the tiles of tuned need teams of their own size; unset OMP_TEAMS_THREAD_LIMIT, or use --backend "
        "loops");
  }
  // A device that NVIDIA's driver doesn't know is planned for as an H100 would be.
  constexpr Index kUsualMultiprocessors = 132, kRuntimesTeamBytes = 12 << 10;
  const nvidia::CardSize card = gpu ? nvidia::card_size(device.id) : nvidia::CardSize{};
  const Index dynamic_bytes =
      gpu && Queue::why_not(device).empty() ? card.team_shared_bytes - kRuntimesTeamBytes : 0;
  const Engine engine{
      .device = device,
      .grid = grid,
      .precision = precision,
      .multiprocessors = card.multiprocessors > 0 ? card.multiprocessors : kUsualMultiprocessors,
      .most_dynamic_bytes = gpu ? std::max<Index>(dynamic_bytes, 0) : kLargestTensor,
      .has_waves = (gpu || tile_shape) && has_waves(grid),  // A CPU plays them only for `check`.
      .shape = tile_shape,
      .tuning = options.tuning};
  if (tile_shape && !engine.can_run(kTileShapes[*tile_shape])) return nullptr;
  return std::make_shared<GpuBackend>(engine);
}

double spin_tensor_cores(const Device& device, Precision precision, Index rounds, float* sink) {
  const Grid grid{device.id};
  if (!has_tensor_cores(device) || !teams_are_whole(grid)) return 0;
  return (precision == Precision::tf32 ? spin<Precision::tf32> : spin<Precision::bf16>)(grid, rounds, sink);
}

}  // namespace pragmanet::gpu
