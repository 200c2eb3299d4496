#include "backend/cudnn/backend.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <limits>

#include "backend/cudnn/library.hpp"
#include "device/nvidia/driver.hpp"

namespace pragmanet::cudnn {
namespace {

/// Updates, dropout and the layers that join branches are left to `tuned`.
class CudnnBackend final : public Backend {
 public:
  CudnnBackend(const Device& device, const BackendOptions& options) : library_(device, options) {}

  std::string name() const override { return "cudnn"; }

  std::string description() const override {
    const char* tf32 = std::getenv("NVIDIA_TF32_OVERRIDE");
    return fmt::format("{} ({}{}{}{})", name(), cudnnGetVersion(),
                       library_.options().deterministic ? ", deterministic" : "",
                       tf32 ? ", NVIDIA_TF32_OVERRIDE=" : "", tf32 ? tf32 : "");
  }

  Arithmetic arithmetic() const override {
    return {.precision = library_.options().precision, .exact = library_.options().deterministic};
  }

  std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) override {
    if (largest_tensor(run.front(), request.slice) > std::numeric_limits<int>::max()) return nullptr;
    if (const auto* lstm = std::get_if<Lstm>(&run.front()))
      return plan_lstm(library_.device(), *lstm, request);
    if (const auto* transposed = std::get_if<TransposedConv>(&run.front()))
      return plan_transposed(library_.device().id, *transposed, request);
    const auto plan_one = [&](const auto& op) -> std::unique_ptr<Kernel> {
      if constexpr (requires { plan_kernel(library_, op, request); })
        return plan_kernel(library_, op, request);
      return nullptr;
    };
    std::unique_ptr<Kernel> kernel =
        request.scalar == Scalar::float32 ? std::visit(plan_one, run.front()) : nullptr;
    if (kernel) return kernel;
    // Which calls take bfloat16, and which graphs have an engine, differs between versions. Only a call shows
    // it.
    try {
      if (request.scalar != Scalar::float32) kernel = std::visit(plan_one, run.front());
      if (!kernel) kernel = plan_by_graph(library_, run.front(), request);
      if (kernel) rehearse(*kernel, run.front(), request);
    } catch (const OutOfMemory&) {
      return kernel;  // A slice that large won't fit either.
    } catch (const Error&) {
      return nullptr;
    }
    return kernel;
  }

  void wait() override { library_.wait(); }
  bool can_queue() const override { return true; }

 private:
  void rehearse(Kernel& kernel, const Operation& operation, const Request& request) const {
    const Rehearsal rehearsal(library_.device(), operation, request, kernel.needs());
    DeviceClock(library_.device()).ms_of([&] {
      kernel.forward(rehearsal.call);
      if (request.backward()) kernel.begin_backward(rehearsal.call);
      if (request.weight_gradient) kernel.weight_gradient(rehearsal.call);
      if (request.data_gradient()) kernel.data_gradient(rehearsal.call);
      library_.wait();
    });
  }

  Library library_;
};

}  // namespace

bool is_linked() { return true; }

std::shared_ptr<Backend> make_backend(const Device& device, const BackendOptions& options) {
  if (device.kind != Device::Kind::gpu) return nullptr;
  BackendOptions possible = options;
  if (nvidia::card_size(device.id).architecture < 80)
    possible.precision = Precision::fp32;  // cuDNN would do so in silence.
  return std::make_shared<CudnnBackend>(device, possible);
}

}  // namespace pragmanet::cudnn
