#include "backend/tuned/cpu/backend.hpp"

#include <numeric>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/parallel.hpp"
#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {
namespace {

class SgdKernel final : public UpdateKernel {
 public:
  explicit SgdKernel(std::vector<UpdateRange> ranges) : ranges_(std::move(ranges)) {}

  void update(const UpdateCall& call) override {
    for (const UpdateRange& range : ranges_) sgd_update(range, call);
  }

 private:
  std::vector<UpdateRange> ranges_;
};

/// Softmax and a ReLU of its own are left to `loops`, which is as fast at them.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Tiles& tiles) : tiles_(tiles) {}

  std::string name() const override { return "tuned"; }
  std::string description() const override { return name() + " (" + tiles_.name + ")"; }

  std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) override {
    if (const auto* dense = std::get_if<Dense>(&run.front())) return plan_dense(tiles_, *dense, request);
    if (const auto* pool = std::get_if<MaxPool>(&run.front())) return plan_pool(tiles_, *pool, request);
    const auto* conv = std::get_if<Conv>(&run.front());
    if (!conv) return nullptr;
    const bool pooled = run.size() > 1 && std::holds_alternative<MaxPool>(run[1]);
    std::unique_ptr<Kernel> kernel = plan_thin_conv(tiles_, *conv, request);
    if (!kernel && pooled) kernel = plan_sparse_conv(tiles_, *conv, request);
    return kernel ? std::move(kernel) : plan_conv(tiles_, *conv, request);
  }

  std::unique_ptr<UpdateKernel> plan_update(const std::vector<UpdateRange>& ranges) override {
    return std::make_unique<SgdKernel>(ranges);
  }

 private:
  const Tiles& tiles_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(const Tiles& tiles) { return std::make_shared<CpuBackend>(tiles); }

double spin(const Tiles& tiles, Index rounds) {
  std::vector<double> operations(Index{16} * host_threads());  // In pieces, as a kernel's work is.
  for_each_piece(std::ssize(operations),
                 [&](Index piece, int) { operations[piece] = tiles.spin(64 * rounds); });
  return std::reduce(operations.begin(), operations.end());
}

}  // namespace pragmanet::cpu
