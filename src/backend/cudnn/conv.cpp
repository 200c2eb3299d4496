#include <algorithm>

#include "backend/cudnn/algorithms.hpp"
#include "backend/cudnn/library.hpp"
#include "core/error.hpp"
#include "device/memory.hpp"

namespace pragmanet::cudnn {
namespace {

constexpr Index kSpareWorkspace = 1 << 20;

class ConvKernel final : public OpKernel<Conv, const Library&> {
 public:
  ConvKernel(const Library& library, const Conv& op, const Request& request)
      : OpKernel(library, op, request),
        conv_(library, op),
        bias_(describe(1, {op.filters}, conv_.axes.volume)),
        fuses_(op.activation == Activation::relu && op.bias) {
    rank(ConvPass::forward);
    if (request.weight_gradient) rank(ConvPass::weight_gradient);
    if (request.input_gradient != Write::skip) rank(ConvPass::data_gradient);
    if (!fuses_) return;
    const Index bytes = bytes_of<float>(request.slice * op.output().size());
    zeros_ = Buffer(library.device(), bytes);
    library.fill_zeros(zeros_.data(), bytes);
    library.wait();
  }

  bool supported() const {
    return std::ranges::none_of(ranked_, [](const auto& entry) { return entry.second.empty(); });
  }

  Needs needs() const override { return {.workspace_bytes = workspace_bytes_}; }

  Shortcut shortcut() const override { return shortcut_; }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    const Algorithm& algorithm = choose(ConvPass::forward, call.samples);
    const auto number = cudnnConvolutionFwdAlgo_t(algorithm.number);
    const cudnnTensorDescriptor_t x = conv_.input(call.samples), y = conv_.output(call.samples);
    const auto fused = [&](const auto& call_with, cudnnActivationDescriptor_t relu) {
      return call_with(engine_.cudnn(), &kOne, x, t.x, conv_.filter(), t.w, conv_.with(algorithm.math),
                       number, call.workspace, workspace_bytes_, &kZero, y, zeros_.data(), bias_.get(), t.b,
                       relu, y, t.y);
    };
    if (fuses_ && !fused_relus_.contains(call.samples)) {
      // Only a call shows whether cuDNN fuses. Some versions do so only with a ReLU that turns a NaN into 0.
      if (Queue::open()) Queue::open()->wait();
      cudnnActivationDescriptor_t& accepted = fused_relus_[call.samples];
      for (const bool keeps_nan : {true, false}) {
        if (accepted || (!keeps_nan && engine_.options().deterministic)) break;
        const cudnnStatus_t status =
            fused(cudnnConvolutionBiasActivationForward, engine_.relu_descriptor(keeps_nan));
        if (is_unsupported(status)) continue;
        require_success(status, "cudnnConvolutionBiasActivationForward");
        accepted = engine_.relu_descriptor(keeps_nan);
      }
    }
    if (fuses_ && fused_relus_[call.samples])
      return fused([](auto... all) { QUEUED(cudnnConvolutionBiasActivationForward, all...); },
                   fused_relus_[call.samples]);
    if (fuses_) shortcut_ = Shortcut::unfused;
    QUEUED(cudnnConvolutionForward, engine_.cudnn(), &kOne, x, t.x, conv_.filter(), t.w,
           conv_.with(algorithm.math), number, call.workspace, workspace_bytes_, &kZero, y, t.y);
    if (op_.bias) engine_.add_bias(bias_.get(), t.b, y, t.y);
    engine_.activate(op_.activation, y, outputs(call), t.y);
  }

  void begin_backward(const Call& call) override {
    const Tensors<float> t(call);
    engine_.activation_gradient(op_.activation, conv_.output(call.samples), outputs(call), t.y, t.dy);
  }

  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const Algorithm& algorithm = choose(ConvPass::weight_gradient, call.samples);
    QUEUED(cudnnConvolutionBackwardFilter, engine_.cudnn(), &kOne, conv_.input(call.samples), t.x,
           conv_.output(call.samples), t.dy, conv_.with(algorithm.math),
           cudnnConvolutionBwdFilterAlgo_t(algorithm.number), call.workspace, workspace_bytes_,
           keep_if(!call.first_slice), conv_.filter(), t.dw);
    if (op_.bias)
      engine_.bias_gradient(call.samples * op_.output().pixels(), op_.filters, t.dy, t.db, !call.first_slice);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const Algorithm& algorithm = choose(ConvPass::data_gradient, call.samples);
    QUEUED(cudnnConvolutionBackwardData, engine_.cudnn(), &kOne, conv_.filter(), t.w,
           conv_.output(call.samples), t.dy, conv_.with(algorithm.math),
           cudnnConvolutionBwdDataAlgo_t(algorithm.number), call.workspace, workspace_bytes_, keep_if(add_),
           conv_.input(call.samples), t.dx);
  }

 private:
  /// The workspace has room to spare, because a smaller batch can need more.
  void rank(ConvPass pass) {
    const std::vector<Algorithm>& ranked = ranked_[pass] = conv_.rank(pass, request_.slice);
    if (ranked.empty()) return;
    workspace_bytes_ = std::max(workspace_bytes_, ranked.front().workspace_bytes * 5 / 4 + kSpareWorkspace);
  }

  /// The fastest at the planned size that can do this one in the workspace. Nothing is timed during a step.
  const Algorithm& choose(ConvPass pass, Index samples) {
    const Algorithm*& chosen = chosen_[{pass, samples}];
    for (auto next = ranked_[pass].begin(); !chosen && next != ranked_[pass].end(); ++next) {
      const std::optional<Index> bytes = conv_.workspace_bytes(pass, *next, samples);
      if (bytes && *bytes <= workspace_bytes_) chosen = &*next;
    }
    if (!chosen) {
      throw Error(
          "cuDNN has no algorithm for {} samples in the workspace planned for {}; use batches of equal size",
          samples, request_.slice);
    }
    shortcut_ = shortcut_of(pass, *chosen);
    return *chosen;
  }

  Convolution conv_;
  Owned<cudnnTensorDescriptor_t> bias_;
  bool fuses_;                                                // It has a bias and a ReLU to fuse.
  std::map<Index, cudnnActivationDescriptor_t> fused_relus_;  // By samples. Null where cuDNN refuses.
  Buffer zeros_;  // The fused call adds 0 times a tensor, which must be finite.
  std::map<ConvPass, std::vector<Algorithm>> ranked_;
  std::map<std::pair<ConvPass, Index>, const Algorithm*> chosen_;
  Index workspace_bytes_ = 0;
  Shortcut shortcut_ = Shortcut::none;
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Library& library, const Conv& op, const Request& request) {
  if (library.options().precision == Precision::bf16)
    return nullptr;  // It can't round float tensors to that.
  if (!Axes(op.input, op.window).even) return nullptr;
  auto kernel = std::make_unique<ConvKernel>(library, op, request);
  return kernel->supported() ? std::move(kernel) : nullptr;
}

}  // namespace pragmanet::cudnn
