#include <algorithm>

#include "backend/cudnn/products/algorithms.hpp"
#include "backend/cudnn/products/graph.hpp"

namespace pragmanet::cudnn {
namespace {

class ConvKernel final : public ProductKernel {
 public:
  ConvKernel(const Library& library, const Conv& op, const Request& request)
      : ProductKernel(library, op, request, request.scalar), conv_(library, op, request.scalar) {
    for (const ProductPass pass : kProductPasses) {
      if (!is_wanted(pass)) continue;
      const std::vector<Algorithm>& ranked = ranked_[pass] = conv_.rank(pass, request_.slice);
      if (!ranked.empty())
        workspace_bytes_ = std::max(workspace_bytes_, with_room_to_spare(ranked.front().workspace_bytes));
    }
    classic_bytes_ = workspace_bytes_;
  }

  bool supported() const {
    return std::ranges::none_of(ranked_, [](const auto& entry) { return entry.second.empty(); });
  }

 private:
  Shortcut multiply(ProductPass pass, const Operands& t) override {
    const Algorithm& algorithm = algorithm_for(pass, t.samples);
    const cudnnTensorDescriptor_t x = input_(t.samples), y = output_(t.samples);
    const cudnnConvolutionDescriptor_t conv = conv_.with(algorithm.math);
    if (pass == ProductPass::forward) {
      QUEUED(cudnnConvolutionForward, library_.cudnn(), &kOne, x, t.x, conv_.filter(), t.w, conv,
             cudnnConvolutionFwdAlgo_t(algorithm.number), t.workspace, classic_bytes_, &kZero, y, t.result);
    } else if (pass == ProductPass::weight_gradient) {
      QUEUED(cudnnConvolutionBackwardFilter, library_.cudnn(), &kOne, x, t.x, y, t.dy, conv,
             cudnnConvolutionBwdFilterAlgo_t(algorithm.number), t.workspace, classic_bytes_, keep_if(t.add),
             conv_.filter(), t.result);
    } else {
      QUEUED(cudnnConvolutionBackwardData, library_.cudnn(), &kOne, conv_.filter(), t.w, y, t.dy, conv,
             cudnnConvolutionBwdDataAlgo_t(algorithm.number), t.workspace, classic_bytes_, keep_if(t.add), x,
             t.result);
    }
    return shortcut_of(pass, algorithm);
  }

  /// Two fused graphs, which cuDNN may have to compile; the legacy API's fusion, with a ReLU that keeps a NaN
  /// and with one that doesn't; and plain graphs.
  std::optional<Way> make_way(ProductPass pass, Index samples, int number) override {
    const bool fused = number < 4, legacy = number == 2 || number == 3, keeps_nan = number == 2;
    if ((fused && !can_fuse(pass)) || (library_.options().deterministic && !keeps_nan)) return std::nullopt;
    if (!legacy) return graph_way(library_, op_, {pass, samples, request_.scalar, fused, number % 4});
    if (pass != ProductPass::forward || !op_.bias || op_.activation != Activation::relu) return std::nullopt;
    return legacy_fusion(samples, library_.relu_descriptor(keeps_nan));
  }

  Way legacy_fusion(Index samples, cudnnActivationDescriptor_t relu) {
    if (!zeros_.data()) {
      const Index bytes = bytes_of(request_.scalar, request_.slice * op_.output().size());
      zeros_ = Buffer(library_.device(), bytes);
      library_.fill_zeros(zeros_.data(), bytes);
      library_.wait();
    }
    const Algorithm algorithm = algorithm_for(ProductPass::forward, samples);
    const auto run = [=, this](const Operands& t) {
      QUEUED(cudnnConvolutionBiasActivationForward, library_.cudnn(), &kOne, input_(samples), t.x,
             conv_.filter(), t.w, conv_.with(algorithm.math), cudnnConvolutionFwdAlgo_t(algorithm.number),
             t.workspace, classic_bytes_, &kZero, output_(samples), zeros_.data(), bias_.get(), t.b, relu,
             output_(samples), t.result);
    };
    return {.run = run, .fused = true, .shortcut = shortcut_of(ProductPass::forward, algorithm)};
  }

  /// The fastest at the planned size that can do this one in the workspace. Nothing is timed during a step.
  const Algorithm& algorithm_for(ProductPass pass, Index samples) {
    const Algorithm*& chosen = algorithms_[{pass, samples}];
    for (auto next = ranked_[pass].begin(); !chosen && next != ranked_[pass].end(); ++next) {
      const std::optional<Index> bytes = conv_.workspace_bytes(pass, *next, samples);
      if (bytes && *bytes <= classic_bytes_) chosen = &*next;
    }
    if (chosen) return *chosen;
    throw Error(
        "cuDNN has no algorithm for {} samples in the workspace planned for {}; use batches of equal size",
        samples, request_.slice);
  }

  Convolution conv_;
  Buffer zeros_;  // The legacy fusion adds 0 times a tensor, which must be finite.
  std::map<ProductPass, std::vector<Algorithm>> ranked_;
  std::map<std::pair<ProductPass, Index>, const Algorithm*> algorithms_;
  Index classic_bytes_ = 0;  // Of the workspace.
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Library& library, const Conv& op, const Request& request) {
  if (!Axes(op.input, op.window).even) return nullptr;
  auto kernel = std::make_unique<ConvKernel>(library, op, request);
  if (!kernel->supported()) return nullptr;
  kernel->choose_ways();
  return kernel;
}

}  // namespace pragmanet::cudnn
