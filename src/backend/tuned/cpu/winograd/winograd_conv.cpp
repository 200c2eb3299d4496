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
class WinogradForward : public ConvForward {
 public:
  WinogradForward(const Tiles& tiles, const Conv& op, const WinogradForm& form, const Request& request,
                  const std::optional<Tiling>& windows = {})
      : ConvForward(tiles, op, request), form_(form), forward_(tiles, op, form, false, windows) {}

  Needs needs() const override {
    const Index filters = bytes_of<float>(forward_.transformed_size());
    const bool keeps = !request_.backward();
    return {.state_bytes = keeps ? filters : 0,
            .workspace_bytes = forward_.workspace_bytes() + (keeps ? 0 : filters),
            .backward_reads_outputs = op_.activation != Activation::none,
            .state_lasts = keeps,
            .exact = form_.side() == 4};
  }

  Effort effort() const override { return effort_; }

 protected:
  void run_forward(const Call& call, const Epilogue& epilogue, Argmax* argmaxes) {
    effort_ = forward_.effort();
    const Tensors<float> t(call);
    float* filters = request_.backward() ? array_at<float>(call.workspace, forward_.workspace_bytes())
                                         : array_at<float>(call.state, 0);
    if (request_.backward() || !call.same_weights) forward_.transform_filters(t.w, filters, call.workspace);
    forward_.run({call.samples, t.x, filters, t.y, epilogue, argmaxes}, call.workspace);
  }

  WinogradForm form_;
  Effort effort_;

 private:
  Winograd forward_;
};

class WinogradKernel final : public WinogradForward {
 public:
  WinogradKernel(const Tiles& tiles, const Conv& op, const WinogradForm& forward, const WinogradForm& form,
                 const Request& request)
      : WinogradForward(tiles, op, forward, request), backward_form_(form) {
    if (request.weight_gradient) weight_gradient_.emplace(tiles, op, form, request.slice);
    if (request.data_gradient()) data_gradient_.emplace(tiles, op, form, true);
  }

  Needs needs() const override {
    Needs needs = WinogradForward::needs();
    needs.exact = needs.exact && backward_form_.side() == 4;
    needs.workspace_bytes = std::max({needs.workspace_bytes, bias_scratch_bytes(),
                                      weight_gradient_ ? weight_gradient_->workspace_bytes() : 0,
                                      data_gradient_ ? data_gradient_->workspace_bytes() +
                                                           bytes_of<float>(data_gradient_->transformed_size())
                                                     : 0});
    return needs;
  }

  void convolve(const Call& call, const Epilogue& epilogue) override { run_forward(call, epilogue, nullptr); }

  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    effort_ = weight_gradient_.value().effort();
    weight_gradient_.value().run(call.samples, t.x, t.dy, t.dw, !call.first_slice, call.workspace);
    bias_gradient(call);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const Winograd& backward = data_gradient_.value();
    effort_ = backward.effort();
    float* filters = array_at<float>(call.workspace, backward.workspace_bytes());
    backward.transform_filters(t.w, filters, call.workspace);
    backward.run({call.samples, t.dy, filters, t.dx, {.add = add_}}, call.workspace);
  }

 private:
  WinogradForm backward_form_;
  std::optional<WinogradGradient> weight_gradient_;
  std::optional<Winograd> data_gradient_;
};

/// The cells are made of the pooling's windows, so the large activation is never written. Its gradient has
/// one non-zero a window at most, and exists only as lists. The argmaxes follow any other state.
class PooledWinogradKernel final : public WinogradForward {
 public:
  PooledWinogradKernel(const Tiles& tiles, const Conv& op, const WinogradForm& form, const Tiling& tiling,
                       const Request& request)
      : WinogradForward(tiles, op, form, request, tiling),
        tiling_(tiling),
        windows_(CellGrid::windows(op.output(), tiling, 1)),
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

  void convolve(const Call& call, const Epilogue& epilogue) override {
    run_forward(call, epilogue, array_at<Argmax>(call.state, argmaxes_));
  }

  void begin_backward(const Call& call) override {
    const Tensors<float> t(call);
    const Epilogue epilogue = epilogue_for(op_.activation, nullptr);
    for_each_piece(call.samples, [&](Index n, int thread) {
      float* wide = wide_.of(thread, call.workspace);
      engine_.unpool_cells({windows_.cells(),
                            {n * tiling_.count(), (n + 1) * tiling_.count()},
                            tiling_.pixels_of(2),
                            wide,
                            op_.filters,
                            op_.filters,
                            t.y,
                            array_at<Argmax>(call.state, argmaxes_),
                            t.dy,
                            epilogue});
      sparse_.value().list(call, n, wide, nullptr);
    });
    effort_ = sparse_.value().effort(call);
  }

  void weight_gradient(const Call& call) override { sparse_.value().weight_gradient(call); }
  void data_gradient(const Call& call) override { sparse_.value().data_gradient(call); }

 private:
  Index pooled_size() const { return tiling_.count() * op_.filters; }

  Tiling tiling_;
  CellGrid windows_;
  Index argmaxes_;
  std::optional<SparseGradient> sparse_;
  Arena workspace_;
  PerThread<float> wide_;
};

}  // namespace

std::unique_ptr<ConvForward> plan_winograd_conv(const Tiles& tiles, const Conv& op, const Request& request,
                                                bool before_batch_norm) {
  const std::optional<WinogradForm> form = choose_winograd(op, request);
  if (!form) return nullptr;
  // Rounding can tip a ReLU, and in training batch norm spreads that over the batch. F(2, 3) rounds less.
  const bool careful = before_batch_norm && request.training && form == WinogradForm{4, 3};
  return std::make_unique<WinogradKernel>(tiles, op, careful ? WinogradForm{2, 3} : *form, *form, request);
}

std::unique_ptr<Kernel> plan_pooled_winograd_conv(const Tiles& tiles, const Conv& op, const MaxPool& pool,
                                                  const Request& request) {
  const std::optional<Tiling> tiling = tiling_of(pool);
  const std::optional<WinogradForm> form = choose_winograd(op, request);
  if (!tiling || !form || tiling->volume != form->volume || !fits_an_epilogue(op.activation) ||
      (request.backward() && !SparseGradient::suits(op))) {
    return nullptr;
  }
  return std::make_unique<PooledWinogradKernel>(tiles, op, *form, *tiling, request);
}

}  // namespace pragmanet::cpu
