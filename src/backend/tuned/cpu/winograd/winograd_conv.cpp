// The kernels round Winograd's algorithm: with all three passes, and fused with pooling.
#include <algorithm>

#include "backend/tuned/cpu/conv/sparse_gradient.hpp"
#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/sweeps.hpp"
#include "backend/tuned/cpu/winograd/winograd.hpp"

namespace pragmanet::cpu {
namespace {

/// The transformed filters follow the scratch arrays; or, with no backward pass, they are the state, and
/// last.
class WinogradForward : public ProductKernel<Conv> {
 public:
  WinogradForward(const Tiles& tiles, const Conv& op, const Tiling& tiling, const Request& request)
      : ProductKernel(tiles, op, request), forward_(tiles, op, tiling, false, {}) {}

  Needs needs() const override {
    const Index filters = bytes_of<float>(forward_.transformed_size());
    const bool keeps = !request_.backward();
    return {.state_bytes = keeps ? filters : 0,
            .workspace_bytes = forward_.workspace_bytes() + (keeps ? 0 : filters),
            .backward_reads_outputs = op_.activation != Activation::none,
            .state_lasts = keeps};
  }

 protected:
  void convolve(const Call& call, Argmax* argmaxes) const {
    const Tensors<float> t(call);
    float* filters = request_.backward() ? array_at<float>(call.workspace, forward_.workspace_bytes())
                                         : array_at<float>(call.state, 0);
    if (request_.backward() || !call.same_weights) forward_.transform_filters(t.w, filters, call.workspace);
    forward_.run({call.samples, t.x, filters, t.y, epilogue_for(op_.activation, t.b), argmaxes},
                 call.workspace);
  }

  Cells output_cells() const { return forward_.written_cells(); }

 private:
  Winograd forward_;
};

class WinogradKernel final : public WinogradForward {
 public:
  WinogradKernel(const Tiles& tiles, const Conv& op, const Request& request)
      : WinogradForward(tiles, op, Tiling::over(op.output(), is_volume(op)), request) {
    if (request.weight_gradient) weight_gradient_.emplace(tiles, op, request.slice);
    if (request.data_gradient())
      data_gradient_.emplace(tiles, op, Tiling::over(op.input, is_volume(op)), true, Arena{});
  }

  Needs needs() const override {
    Needs needs = WinogradForward::needs();
    needs.workspace_bytes = std::max({needs.workspace_bytes, bytes_of<float>(kBiasChunks * op_.filters),
                                      weight_gradient_ ? weight_gradient_->workspace_bytes() : 0,
                                      data_gradient_ ? data_gradient_->workspace_bytes() +
                                                           bytes_of<float>(data_gradient_->transformed_size())
                                                     : 0});
    return needs;
  }

  Shortcut shortcut() const override { return Shortcut::winograd; }

  void forward(const Call& call) override {
    convolve(call, nullptr);
    finish_activation(call);
  }

  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    weight_gradient_.value().run(call.samples, t.x, t.dy, t.dw, !call.first_slice, call.workspace);
    bias_gradient(call);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const Winograd& backward = data_gradient_.value();
    float* filters = array_at<float>(call.workspace, backward.workspace_bytes());
    backward.transform_filters(t.w, filters, call.workspace);
    backward.run({call.samples, t.dy, filters, t.dx, {.add = add_}}, call.workspace);
  }

 private:
  std::optional<WinogradGradient> weight_gradient_;
  std::optional<Winograd> data_gradient_;
};

/// The cells are the pooling's windows, so the large activation is never written. Its gradient has one
/// non-zero a cell at most, and exists only as lists. The argmaxes follow any other state.
class PooledWinogradKernel final : public WinogradForward {
 public:
  PooledWinogradKernel(const Tiles& tiles, const Conv& op, const Tiling& tiling, const Request& request)
      : WinogradForward(tiles, op, tiling, request),
        tiling_(tiling),
        argmaxes_(WinogradForward::needs().state_bytes) {
    if (!request.backward()) return;
    sparse_.emplace(tiles, op, request, corners_by_cell(op, tiling), pooled_size());
    workspace_.reserve(sparse_->workspace_bytes());
    wide_ = PerThread<float>(workspace_, tiling.pixels_of(2) * pooled_size());
  }

  Needs needs() const override {
    Needs needs =
        WinogradForward::needs().with_state(argmaxes_ + bytes_of<Argmax>(request_.slice * pooled_size()));
    needs.operations = 2;
    needs.workspace_bytes = std::max(needs.workspace_bytes, workspace_.bytes());
    return needs;
  }

  Shortcut shortcut() const override { return shortcut_; }

  void forward(const Call& call) override {
    shortcut_ = Shortcut::winograd;
    convolve(call, array_at<Argmax>(call.state, argmaxes_));
  }

  void begin_backward(const Call& call) override {
    shortcut_ = Shortcut::sparse;
    const Tensors<float> t(call);
    const Epilogue epilogue = epilogue_for(op_.activation, nullptr);
    for_each_piece(call.samples, [&](Index n, int thread) {
      float* wide = wide_.of(thread, call.workspace);
      engine_.unpool_cells({output_cells(),
                            {n * tiling_.count(), (n + 1) * tiling_.count()},
                            tiling_.pixels_of(2),
                            wide,
                            op_.filters,
                            op_.filters,
                            op_.filters,
                            t.y,
                            array_at<Argmax>(call.state, argmaxes_),
                            t.dy,
                            epilogue});
      sparse_.value().list(call, n, wide, nullptr);
    });
  }

  void weight_gradient(const Call& call) override { sparse_.value().weight_gradient(call); }
  void data_gradient(const Call& call) override { sparse_.value().data_gradient(call); }

 private:
  Index pooled_size() const { return tiling_.count() * op_.filters; }

  Tiling tiling_;
  Index argmaxes_;
  std::optional<SparseGradient> sparse_;
  Arena workspace_;
  PerThread<float> wide_;
  Shortcut shortcut_ = Shortcut::none;
};

}  // namespace

std::unique_ptr<Kernel> plan_winograd_conv(const Tiles& tiles, const Conv& op, const Request& request) {
  return suits_winograd(op) ? std::make_unique<WinogradKernel>(tiles, op, request) : nullptr;
}

std::unique_ptr<Kernel> plan_pooled_winograd_conv(const Tiles& tiles, const Conv& op, const MaxPool& pool,
                                                  const Request& request) {
  const std::optional<Tiling> tiling = tiling_of(pool);
  if (!tiling || tiling->volume != is_volume(op) || !suits_winograd(op) || !fits_an_epilogue(op.activation) ||
      (request.backward() && !SparseGradient::suits(op))) {
    return nullptr;
  }
  return std::make_unique<PooledWinogradKernel>(tiles, op, *tiling, request);
}

}  // namespace pragmanet::cpu
