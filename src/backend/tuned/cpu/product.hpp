// The matrix-product engine. A layer's pass is an index mapping and an epilogue around it.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <vector>

#include "backend/tuned/cpu/parallel.hpp"
#include "backend/tuned/cpu/tiles.hpp"

namespace pragmanet::cpu {

using Offsets = std::vector<Index>;

struct Loop {
  Index count;
  Index stride;
};

/// The offsets that a nest of loops visits, outermost loop first.
Offsets offsets(std::initializer_list<Loop> nest);

/// Likewise for loops over lists of offsets.
Offsets combined(std::initializer_list<Offsets> nest);

/// c[c_rows[i] + j] = sum over k of a[a_rows[i] + a_depth[k]] * b[b_depth[k] + b_columns[j]]
struct Mapping {
  Offsets a_rows, a_depth;
  Offsets b_depth, b_columns;
  Offsets c_rows;
};

/// A product planned for its largest size. It runs on all threads, and its bits don't depend on how many.
class Product {
 public:
  enum class ReadA : std::uint8_t {
    in_place,  ///< For the overlapping patches of an image, which a copy would multiply.
    packed,    ///< For rows or columns that lie far apart, and would evict each other from the cache.
  };

  /// Its scratch arrays follow whatever `workspace` already holds. With `keeps_b` they have room for all of
  /// b, which a job that repeats then needn't pack.
  Product(const Tiles& tiles, Mapping mapping, ReadA read_a, Arena workspace, bool keeps_b = false);

  struct Job {
    const float* a;
    const float* b;
    float* c;
    Index rows;   ///< The first so many of the mapping's,
    Index depth;  ///< and likewise.
    Epilogue epilogue;
    bool repeats = false;  ///< The workspace was last used for this b and these sizes.
  };

  void run(const Job& job, std::byte* workspace) const;

  Index workspace_bytes() const { return workspace_bytes_; }

 private:
  Index columns() const { return std::ssize(mapping_.b_columns); }
  MappedMatrix read_a(const Job& job, std::byte* workspace) const;

  const Tiles& tiles_;
  Mapping mapping_;
  bool pack_a_, keeps_b_;
  Offsets packed_rows_, packed_depth_, partial_rows_;
  Index packed_a_ = 0, partial_sums_ = 0, kept_b_ = 0;
  PerThread<float> packed_b_;
  Index workspace_bytes_ = 0;
};

}  // namespace pragmanet::cpu
