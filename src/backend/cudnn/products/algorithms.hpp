// Which algorithm of cuDNN's legacy API runs each pass of a convolution.
#pragma once

#include <optional>
#include <vector>

#include "backend/cudnn/products/product.hpp"

namespace pragmanet::cudnn {

struct Algorithm {
  int number = 0;  ///< In the pass's own enumeration.
  cudnnMathType_t math = CUDNN_FMA_MATH;
  Index workspace_bytes = 0;  ///< For the number of samples that it was ranked for.
};

Shortcut shortcut_of(ProductPass pass, const Algorithm& algorithm);

/// A convolution as cuDNN's descriptors.
class Convolution {
 public:
  Convolution(const Library& library, const Conv& op, Scalar scalar);

  /// The usable algorithms, fastest first, timed once for each device and shape. For a deterministic run they
  /// are the implicit matrix products, in a fixed order.
  std::vector<Algorithm> rank(ProductPass pass, Index samples);

  /// Nothing if the algorithm can't do this.
  std::optional<Index> workspace_bytes(ProductPass pass, const Algorithm& algorithm, Index samples);

  /// The descriptor for this kind of arithmetic.
  cudnnConvolutionDescriptor_t with(cudnnMathType_t math);
  cudnnFilterDescriptor_t filter() const { return filter_.get(); }

  Axes axes;
  BatchDescriptors input, output;

 private:
  std::vector<Algorithm> time_algorithms(ProductPass pass, Index samples);

  const Library& library_;
  Conv op_;
  cudnnMathType_t allowed_math_;
  Owned<cudnnFilterDescriptor_t> filter_;
  std::map<cudnnMathType_t, Owned<cudnnConvolutionDescriptor_t>> convolutions_;
};

}  // namespace pragmanet::cudnn
