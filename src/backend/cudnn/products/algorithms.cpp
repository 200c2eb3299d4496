#include "backend/cudnn/products/algorithms.hpp"

#include <algorithm>
#include <array>

namespace pragmanet::cudnn {
namespace {

constexpr int kMostCandidates = 32;
constexpr std::size_t kLargestWorkspace = std::size_t{4} << 30;

std::vector<int> repeatable_algorithms(ProductPass pass) {
  if (pass == ProductPass::weight_gradient) return {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1};
  if (pass == ProductPass::data_gradient) return {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1};
  return {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};
}

/// `find` fills in a list that holds failures too, and kinds of arithmetic that weren't asked for.
template <class Timing, class Find>
std::vector<Algorithm> usable(cudnnMathType_t allowed, const Find& find) {
  std::array<Timing, kMostCandidates> timings{};
  int count = 0;
  find(&count, timings.data());
  std::vector<Algorithm> algorithms, untimed;
  for (const Timing& timing : std::span(timings).first(count)) {
    if (timing.status != CUDNN_STATUS_SUCCESS || timing.memory > kLargestWorkspace) continue;
    // Every kind but FMA may use TF32, and one may even narrow to half precision.
    const bool permitted = allowed == CUDNN_FMA_MATH
                               ? timing.mathType == CUDNN_FMA_MATH
                               : timing.mathType != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
    (permitted ? algorithms : untimed).push_back({timing.algo, permitted ? timing.mathType : allowed});
  }
  algorithms.insert(algorithms.end(), untimed.begin(), untimed.end());
  return algorithms;
}

}  // namespace

Shortcut shortcut_of(ProductPass pass, const Algorithm& algorithm) {
  using Numbers = std::array<int, 4>;  // Two of Winograd's, then two of Fourier's.
  constexpr std::array kByPass{
      Numbers{CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED,
              CUDNN_CONVOLUTION_FWD_ALGO_FFT, CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING},
      Numbers{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED,
              CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING},
      Numbers{CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD, CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED,
              CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING}};
  const Numbers& numbers = kByPass.at(static_cast<std::size_t>(pass));
  const auto place = std::ranges::find(numbers, algorithm.number) - numbers.begin();
  return place < 2 ? Shortcut::winograd : place < 4 ? Shortcut::fourier : Shortcut::none;
}

Convolution::Convolution(const Library& library, const Conv& op, Scalar scalar)
    : axes(op.input, op.window),
      input(op.input, scalar, axes.volume),
      output(op.output(), scalar, axes.volume),
      library_(library),
      op_(op),
      allowed_math_(scalar == Scalar::bfloat16                       ? CUDNN_TENSOR_OP_MATH
                    : library.options().precision == Precision::fp32 ? CUDNN_FMA_MATH
                                                                     : CUDNN_DEFAULT_MATH) {
  cudnnFilterDescriptor_t filter = nullptr;
  CHECKED(cudnnCreateFilterDescriptor, &filter);
  filter_.reset(filter, cudnnDestroyFilterDescriptor);
  const std::vector<int> extents = extents_of(op.filters, op.filter(), axes.volume);
  CHECKED(cudnnSetFilterNdDescriptor, filter, data_type(scalar), CUDNN_TENSOR_NHWC, extents.size(),
          extents.data());
}

cudnnConvolutionDescriptor_t Convolution::with(cudnnMathType_t math) {
  if (convolutions_.contains(math)) return convolutions_[math].get();
  cudnnConvolutionDescriptor_t convolution = nullptr;
  CHECKED(cudnnCreateConvolutionDescriptor, &convolution);
  convolutions_[math].reset(convolution, cudnnDestroyConvolutionDescriptor);
  CHECKED(cudnnSetConvolutionNdDescriptor, convolution, axes.sizes.size(), axes.paddings.data(),
          axes.strides.data(), axes.dilations.data(), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  CHECKED(cudnnSetConvolutionGroupCount, convolution, op_.groups);
  CHECKED(cudnnSetConvolutionMathType, convolution, math);
  return convolution;
}

std::vector<Algorithm> Convolution::rank(ProductPass pass, Index samples) {
  std::vector<Algorithm> candidates;
  if (library_.options().deterministic) {
    for (const int number : repeatable_algorithms(pass)) candidates.push_back({number, allowed_math_});
  } else {
    // Planning happens on one thread.
    static std::map<std::vector<Index>, std::vector<Algorithm>> timed;
    std::vector<Index> key{library_.device().id, static_cast<Index>(pass), allowed_math_, op_.filters,
                           op_.groups};
    for (const std::vector<int>& list : {extents_of(samples, op_.input, axes.volume), axes.sizes,
                                         axes.strides, axes.paddings, axes.dilations})
      key.insert(key.end(), list.begin(), list.end());
    const auto entry = timed.try_emplace(key).first;
    if (entry->second.empty()) entry->second = time_algorithms(pass, samples);
    candidates = entry->second;
  }
  std::vector<Algorithm> ranked;
  for (const Algorithm& candidate : candidates) {
    if (const auto bytes = workspace_bytes(pass, candidate, samples))
      ranked.push_back({candidate.number, candidate.math, *bytes});
  }
  return ranked;
}

std::vector<Algorithm> Convolution::time_algorithms(ProductPass pass, Index samples) {
  const cudnnTensorDescriptor_t x = input(samples), y = output(samples);
  const cudnnConvolutionDescriptor_t conv = with(allowed_math_);
  const cudnnHandle_t cudnn = library_.cudnn();
  if (pass == ProductPass::forward) {
    return usable<cudnnConvolutionFwdAlgoPerf_t>(allowed_math_, [&](int* count, auto* timings) {
      CHECKED(cudnnFindConvolutionForwardAlgorithm, cudnn, x, filter(), conv, y, kMostCandidates, count,
              timings);
    });
  }
  if (pass == ProductPass::weight_gradient) {
    return usable<cudnnConvolutionBwdFilterAlgoPerf_t>(allowed_math_, [&](int* count, auto* timings) {
      CHECKED(cudnnFindConvolutionBackwardFilterAlgorithm, cudnn, x, y, conv, filter(), kMostCandidates,
              count, timings);
    });
  }
  return usable<cudnnConvolutionBwdDataAlgoPerf_t>(allowed_math_, [&](int* count, auto* timings) {
    CHECKED(cudnnFindConvolutionBackwardDataAlgorithm, cudnn, filter(), y, conv, x, kMostCandidates, count,
            timings);
  });
}

std::optional<Index> Convolution::workspace_bytes(ProductPass pass, const Algorithm& algorithm,
                                                  Index samples) {
  const cudnnTensorDescriptor_t x = input(samples), y = output(samples);
  const cudnnConvolutionDescriptor_t conv = with(algorithm.math);
  const cudnnHandle_t cudnn = library_.cudnn();
  std::size_t bytes = 0;
  const cudnnStatus_t status =
      pass == ProductPass::forward
          ? cudnnGetConvolutionForwardWorkspaceSize(cudnn, x, filter(), conv, y,
                                                    cudnnConvolutionFwdAlgo_t(algorithm.number), &bytes)
      : pass == ProductPass::weight_gradient
          ? cudnnGetConvolutionBackwardFilterWorkspaceSize(
                cudnn, x, y, conv, filter(), cudnnConvolutionBwdFilterAlgo_t(algorithm.number), &bytes)
          : cudnnGetConvolutionBackwardDataWorkspaceSize(
                cudnn, filter(), y, conv, x, cudnnConvolutionBwdDataAlgo_t(algorithm.number), &bytes);
  if (is_unsupported(status)) return std::nullopt;
  require_success(status, "asking for a convolution's workspace");
  return static_cast<Index>(bytes);
}

}  // namespace pragmanet::cudnn
