#include "backend/tuned/cpu/backend.hpp"

#include <algorithm>
#include <numeric>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/parallel.hpp"
#include "backend/tuned/cpu/sweeps.hpp"
#include "device/stopwatch.hpp"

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

double measure_fma_peak(const Tiles& tiles) {
  constexpr Index kRounds = 5'000'000;
  double best = 0;
  std::vector<double> operations(host_threads());
  for (int attempt = 0; attempt < 10; ++attempt) {
    const Stopwatch watch;
    for_each_piece(host_threads(), [&](Index piece, int) { operations[piece] = tiles.spin(kRounds); });
    best = std::max(best, std::reduce(operations.begin(), operations.end()) / watch.elapsed() / 1e6);
  }
  return best;
}

}  // namespace pragmanet::cpu
