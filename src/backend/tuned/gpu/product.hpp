// A matrix product, planned: its mapping on the device, its tile, and how its sum is cut.
#pragma once

#include <vector>

#include "backend/tuned/gpu/tuner/cuts.hpp"
#include "device/memory.hpp"

namespace pragmanet::gpu {

/// An Axis before it is uploaded.
struct AxisPlan {
  std::vector<Place> places;
  Index stride = 0;
};

/// Index i lies at i * stride.
inline AxisPlan every(Index stride) { return {{Place{}}, stride}; }

struct OperandPlan {
  AxisPlan lines, depth;
  Index run = 1;  ///< Elements that lie side by side along the contiguous axis, and share their bits.

  bool in_quads(Scalar scalar) const { return bytes_of(scalar, run) % 16 == 0; }
};

struct MappingPlan {
  OperandPlan a, b;
  AxisPlan c_rows;
  bool pooled = false;  ///< Each four rows are a window.
  Windows a_windows;    ///< If a is unpooled as it is read.
};

/// A Mapping with its tables.
Buffer upload_mapping(const Engine& engine, const MappingPlan& plan);

/// Chunks of a product's sum, laid out in a workspace.
struct Chunks {
  Chunks(Index count, const ProductSize& size)
      : count(count), pitch(round_up(size.rows * (size.columns + 1), 8)) {}

  Index bytes() const { return bytes_of<float>(count * pitch); }

  /// The job with `used` chunks in place of its output.
  ProductJob divert(ProductJob job, Index used, std::byte* workspace) const;

  Index count, pitch;
};

/// Launches the job, whose mapping is set, in so many chunks as its depth allows.
void run_product(const Engine& engine, ProductPass pass, const Cut& cut, const Chunks& chunks,
                 const ProductJob& job, std::byte* workspace);

class Product {
 public:
  /// Only a c of consecutive rows, which isn't pooled, can be summed in chunks.
  Product(const Engine& engine, ProductPass pass, const MappingPlan& plan, const ProductSize& largest,
          bool may_chunk);

  Index workspace_bytes() const { return chunks_.count > 1 ? chunks_.bytes() : 0; }

  void run(ProductJob job, std::byte* workspace) const;

 private:
  const Engine& engine_;
  ProductPass pass_;
  Buffer mapping_;
  Cut cut_;
  Chunks chunks_;
};

}  // namespace pragmanet::gpu
