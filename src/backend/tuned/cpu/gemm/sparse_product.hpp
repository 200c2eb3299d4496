#pragma once

#include "backend/tuned/cpu/gemm/product.hpp"

namespace pragmanet::cpu {

/// A `Product` that skips the zeros of a, as ReLU leaves them. It lists the rest, a block of the depth at a
/// time, and each list then sweeps a panel of b that lies in the first-level cache.
class SparseProduct {
 public:
  /// Whether a product of these sizes could gain.
  static bool suits(const Mapping& mapping);

  SparseProduct(const Tiles& tiles, Mapping mapping);

  Index workspace_bytes() const { return workspace_.bytes(); }

  /// Judged from a fixed sample of this job's a, and from nothing else, so that runs repeat.
  bool gains_on(const Product::Job& job) const;

  /// Returns the share of a that wasn't zero.
  double run(const Product::Job& job, std::byte* workspace) const;

 private:
  /// Of a group of rows, in a block of the depth.
  struct Lists {
    SparseEntry* entries;
    std::int32_t* starts;
  };

  Range rows_of(const Product::Job& job, Index group) const;
  Lists lists(Index group, Index block, std::byte* workspace) const;
  /// Returns the number of non-zeros.
  Index list(const Product::Job& job, Index group, Index block, float* scratch, std::byte* workspace) const;
  void run_piece(const Product::Job& job, Index group, Range columns, int thread, std::byte* workspace) const;

  const Tiles& tiles_;
  Mapping mapping_;
  Index group_rows_, blocks_;  // At most.
  Offsets places_, sum_rows_;
  Arena workspace_;
  Index entries_, starts_;
  PerThread<float> panel_, sums_;
};

}  // namespace pragmanet::cpu
