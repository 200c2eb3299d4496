// How a matrix product is cut among teams, and the rule that ranks the ways.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/tuned/gpu/launches.hpp"
#include "backend/tuning.hpp"
#include "device/device.hpp"

namespace pragmanet::gpu {

/// What a back end's kernels for one type of tensor share.
struct Engine {
  Device device;
  Grid grid;
  Precision precision = Precision::fp32;
  Index multiprocessors = 1;
  Index most_dynamic_bytes = 0;  ///< Of team memory.
  bool has_waves = false;
  std::optional<int> shape;  ///< For `check`: this one of kTileShapes, wherever it can be used.
  std::shared_ptr<Tuning> tuning;

  bool can_run(const TileShape& tile) const {
    return tile.suits(precision) && tile.dynamic_bytes() <= most_dynamic_bytes &&
           (has_waves || !tile.in_waves);
  }
};

struct ProductSize {
  Index rows, columns, depth;
};

inline constexpr Index kShortestChunk = 256;

struct Cut {
  int shape;     ///< In kTileShapes.
  Index chunks;  ///< Of the depth.

  bool operator==(const Cut&) const = default;
};

/// What a product allows.
struct CutLimits {
  Index most_chunks;
  bool in_quads;

  bool allow(const Cut& cut) const {
    return cut.chunks <= most_chunks && (in_quads || !kTileShapes[cut.shape].is_wide());
  }
};

/// "128 x 64".
std::string name_of(const TileShape& shape);

/// "128 x 64 / 3", as it is stored.
std::string name_of(const Cut& cut);

/// Empty unless the text names a cut within the limits that the engine can run.
std::optional<Cut> cut_named(const std::string& text, const Engine& engine, const CutLimits& limits);

/// Those that are worth timing, the one that should be fastest first.
std::vector<Cut> candidate_cuts(const Engine& engine, const ProductSize& size, const CutLimits& limits);

}  // namespace pragmanet::gpu
