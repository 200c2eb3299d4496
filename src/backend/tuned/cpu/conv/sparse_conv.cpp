// A convolution behind max pooling that isn't fused with it. A slice with too many non-zeros in any image's
// gradient takes the dense passes.
#include <algorithm>
#include <atomic>

#include "backend/tuned/cpu/conv/sparse_gradient.hpp"
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

class SparseConvKernel final : public Kernel {
 public:
  SparseConvKernel(std::unique_ptr<Kernel> dense, const Tiles& tiles, const Conv& op, const Request& request)
      : dense_(std::move(dense)),
        op_(op),
        sparse_(tiles, op, request, patch_corners(op, 1), static_cast<Index>(kDensest * op.output().size())) {
  }

  Needs needs() const override {
    Needs needs = dense_->needs();
    needs.workspace_bytes = std::max(needs.workspace_bytes, sparse_.workspace_bytes());
    needs.backward_reads_inputs = true;
    return needs;
  }

  Effort effort() const override { return is_sparse_ ? effort_ : dense_->effort(); }

  void forward(const Call& call) override {
    is_sparse_ = false;
    dense_->forward(call);
  }

  void begin_backward(const Call& call) override {
    const Tensors<float> t(call);
    const Index size = op_.output().size();
    std::atomic<bool> fits = true;
    for_each_piece(call.samples, [&](Index n, int) {
      const float* gate = op_.activation.kind == Activation::Kind::relu ? t.y + n * size : nullptr;
      if (fits && !sparse_.list(call, n, t.dy + n * size, gate)) fits = false;
    });
    is_sparse_ = fits;
    if (!is_sparse_) return dense_->begin_backward(call);
    effort_ = sparse_.effort(call);
  }

  void weight_gradient(const Call& call) override {
    is_sparse_ ? sparse_.weight_gradient(call) : dense_->weight_gradient(call);
  }

  void data_gradient(const Call& call) override {
    is_sparse_ ? sparse_.data_gradient(call) : dense_->data_gradient(call);
  }

 private:
  static constexpr double kDensest = 0.35;

  std::unique_ptr<Kernel> dense_;
  Conv op_;
  SparseGradient sparse_;
  bool is_sparse_ = false;  // Of the current slice,
  Effort effort_;           // and if so, this too.
};

}  // namespace

std::unique_ptr<Kernel> with_sparse_gradients(std::unique_ptr<Kernel> dense, const Tiles& tiles,
                                              const Conv& op, const Request& request) {
  if (!request.backward() || !op.activation.is_plain() || !SparseGradient::suits(op)) return dense;
  return std::make_unique<SparseConvKernel>(std::move(dense), tiles, op, request);
}

}  // namespace pragmanet::cpu
