#include "backend/tuned/cpu/backend.hpp"

#include <fmt/format.h>

#include <numeric>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/parallel.hpp"

namespace pragmanet::cpu {
namespace {

/// Padding and the rarer functions and losses are left to `loops`, where they take no time to speak of.
class CpuBackend final : public Backend {
 public:
  CpuBackend(const Tiles& tiles, const Bf16Unit* unit) : tiles_(tiles) { tiles_.bf16 = unit; }

  std::string name() const override { return "tuned"; }
  std::string description() const override {
    return tiles_.bf16 ? fmt::format("{} ({}, bf16 on {})", name(), tiles_.name, tiles_.bf16->name)
                       : fmt::format("{} ({})", name(), tiles_.name);
  }

  Arithmetic arithmetic() const override { return {tiles_.bf16 ? Precision::bf16 : Precision::fp32}; }

  std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) override {
    if (request.scalar != Scalar::float32) return nullptr;
    if (std::holds_alternative<Conv>(run.front())) return choose_conv(run, request);
    if (std::holds_alternative<BatchNorm>(run.front())) return plan_batch_norm(tiles_, run, request);
    return std::visit([&](const auto& op) { return plan_one(op, request); }, run.front());
  }

  UpdateKernel plan_update(const UpdateRule& rule, const std::vector<UpdateRange>& ranges) override {
    return cpu::plan_update(tiles_, rule, ranges);
  }

  StepKernel<GatherCall> plan_gather() override {
    return [this](const GatherCall& call) { gather(tiles_, call); };
  }

  StepKernel<LossCall> plan_loss() override { return add_losses; }

 private:
  template <class Op>
  std::unique_ptr<Kernel> plan_one(const Op& op, const Request& request) {
    if constexpr (requires { plan_kernel(tiles_, op, request); }) return plan_kernel(tiles_, op, request);
    return nullptr;
  }

  std::unique_ptr<Kernel> choose_conv(std::span<const Operation> run, const Request& request) {
    const auto& op = std::get<Conv>(run.front());
    const auto* pool = run.size() > 1 ? std::get_if<MaxPool>(&run[1]) : nullptr;
    for (const auto plan_fused : {plan_pooled_first_conv, plan_pooled_winograd_conv}) {
      if (auto kernel = pool && request.fuse ? plan_fused(tiles_, op, *pool, request) : nullptr)
        return kernel;
    }
    // The shortcuts are in fp32, and a matrix unit outruns them.
    const bool direct = tiles_.bf16 && tiles_.bf16->is_matrix_unit;
    std::unique_ptr<ConvForward> kernel = plan_depthwise_conv(tiles_, op, request);
    if (!kernel && !direct)
      kernel = plan_winograd_conv(tiles_, op, request,
                                  run.size() > 1 && std::holds_alternative<BatchNorm>(run[1]));
    if (!kernel && (!tiles_.bf16 || op.input.channels < kLine))
      kernel = plan_narrow_conv(tiles_, op, request);
    if (!kernel) kernel = plan_conv(tiles_, op, request);
    return pool && !direct ? with_sparse_gradients(std::move(kernel), tiles_, op, request)
                           : with_what_follows(std::move(kernel), tiles_, run, request);
  }

  std::unique_ptr<Kernel> plan_one(const Lstm& op, const Request& request) {
    return plan_lstm(host_device(), op, request, [this](const loops::LstmStep<float>& step, bool forward) {
      for_each_range(step.samples, 32 * step.width, [&](Range samples) {
        for (Index n = samples.begin; n < samples.end; ++n) tiles_.lstm_cells(step, n, forward);
      });
    });
  }

  Tiles tiles_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(const Tiles& tiles, const Bf16Unit* unit) {
  return std::make_shared<CpuBackend>(tiles, unit);
}

double spin(double (*tile)(Index), Index rounds) {
  std::vector<double> operations(Index{16} * host_threads());  // In pieces, as a kernel's work is.
  for_each_piece(std::ssize(operations), [&](Index piece, int) { operations[piece] = tile(64 * rounds); });
  return std::reduce(operations.begin(), operations.end());
}

}  // namespace pragmanet::cpu
