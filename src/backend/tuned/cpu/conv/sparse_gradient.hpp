#pragma once

#include "backend/tuned/cpu/conv/conv_mappings.hpp"
#include "ops/kernel.hpp"

namespace pragmanet::cpu {

/// The backward passes of a convolution behind max pooling. Only a window's argmax gets a gradient, and ReLU
/// removes more, so these compute the same sums without their zeros. It uses the start of the workspace.
class SparseGradient {
 public:
  static bool suits(const Conv& op);

  /// An image's gradient has a row for each of the patches at `corners`, and up to `capacity` non-zeros.
  SparseGradient(const Tiles& tiles, const Conv& op, const Request& request, Offsets corners, Index capacity);

  Index workspace_bytes() const { return workspace_.bytes(); }

  /// Lists image n's non-zeros, on one thread. False if there are too many.
  bool list(const Call& call, Index n, const float* gradient, const float* relu_output) const;

  /// Once all images are listed.
  Effort effort(const Call& call) const;

  void weight_gradient(const Call& call) const;
  void data_gradient(const Call& call) const;

 private:
  /// Image n's non-zeros as (filter, value); those of row p begin at starts[p].
  SparseEntry* entries(const Call& call, Index n) const {
    return array_at<SparseEntry>(call.workspace, entries_) + n * (capacity_ + op_.filters);
  }
  std::int32_t* starts(const Call& call, Index n) const {
    return array_at<std::int32_t>(call.workspace, starts_) + n * (rows_ + 1);
  }

  void add_band(const Call& call, int thread, Index n, Range band, Range filters, float* dw, float* db) const;

  const Tiles& tiles_;
  Conv op_;
  bool adds_;
  Frame frame_;
  Offsets corners_;
  Index rows_, taps_, filter_row_, capacity_;
  Index sums_size_;  // A chunk's dw, then its db.
  Index most_chunks_;
  Offsets filter_starts_;
  std::vector<std::int32_t> list_starts_;
  Arena workspace_;
  Index entries_ = 0, starts_ = 0, sums_ = 0;
  PerThread<SparseEntry> lists_;
  PerThread<std::int32_t> list_ends_;
  PerThread<float> framed_;
};

}  // namespace pragmanet::cpu
