#include "backend/tuned/cpu/gemm/small_product.hpp"
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

/// A piece is one matrix.
class MatMulKernel final : public loops::MatMulKernel<float, const Tiles&> {
 public:
  MatMulKernel(const Tiles& tiles, const MatMul& op, const Request& request)
      : loops::MatMulKernel<float, const Tiles&>(tiles, op, request),
        products_(tiles, std::max({op.input.width, op.input.channels, op.second.channels}),
                  {1, op.input.channels, op.second.channels}) {
    Index packed = 0;
    for (const MatMul::Pass& pass : {op.forward(), op.gradient(0), op.gradient(1)})
      packed = std::max(packed, products_.packed_size(pass.depth, pass.columns));
    packed_ = PerThread<float>(workspace_, packed);
  }

  Needs needs() const override {
    return {.workspace_bytes = workspace_.bytes(), .backward_reads_outputs = false};
  }

 private:
  void multiply(const Call& call, const MatMul::Pass& pass, const float* a, const float* b, float* c,
                bool add) override {
    for_each_piece(call.samples * op_.matrices(), [&](Index g, int thread) {
      float* packed = packed_.of(thread, call.workspace);
      products_.pack({b + g * pass.b.size, pass.b.down, pass.b.across}, pass.depth, pass.columns, packed);
      products_.multiply({a + g * pass.a.size, pass.a.down, pass.a.across}, packed, pass.rows, pass.columns,
                         pass.depth, c + g * pass.rows * pass.columns, pass.columns, add);
    });
  }

  SmallProducts products_;
  Arena workspace_;
  PerThread<float> packed_;
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const MatMul& op, const Request& request) {
  return std::make_unique<MatMulKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
