// A matrix product, planned: its mapping on the device, its tile, and how its sum is cut.
#pragma once

#include <optional>
#include <vector>

#include "backend/tuned/gpu/launches.hpp"
#include "device/memory.hpp"

namespace pragmanet::gpu {

/// What all kernels of one back end share.
struct Engine {
  Device device;
  Grid grid;
  Precision precision = Precision::fp32;
  std::optional<int> shape;  ///< For `check`: this one of kTileShapes, whatever the size.
};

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
};

struct MappingPlan {
  OperandPlan a, b;
  AxisPlan c_rows;
};

/// A Mapping with its tables.
Buffer upload_mapping(const Device& device, const MappingPlan& plan);

struct ProductSize {
  Index rows, columns, depth;
};

/// Chunks of a product's sum, laid out in a workspace.
struct Chunks {
  Chunks(Index count, const ProductSize& size)
      : count(count), pitch(round_up(size.rows * (size.columns + 1), 8)) {}

  Index bytes() const { return bytes_of<float>(count * pitch); }

  /// The job with `used` chunks in place of its output.
  ProductJob divert(ProductJob job, Index used, std::byte* workspace) const;

  Index count, pitch;
};

struct Cut {
  int shape;
  Index chunks;
};

/// The cut that should finish first on a card of 132 multiprocessors. It follows from sizes alone, so that
/// results are the same on every card.
Cut choose_cut(const ProductSize& size, bool may_chunk, std::optional<int> shape = {});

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
