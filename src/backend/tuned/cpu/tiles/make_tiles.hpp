// An instruction set is a struct in an unnamed namespace, so that its instantiations stay in its own file:
//   kLanes        floats in a vector
//   kTileVectors  vectors across the register tile; the sums and one row of b must fit in registers
//   kDepthBlock   see Tiles::depth_block
//   lane_bits     the result of a comparison, as a bit for each lane
#pragma once

#include "backend/tuned/cpu/tiles/cell_tile.hpp"
#include "backend/tuned/cpu/tiles/channel_tile.hpp"
#include "backend/tuned/cpu/tiles/curve_tile.hpp"
#include "backend/tuned/cpu/tiles/dense_tile.hpp"
#include "backend/tuned/cpu/tiles/pool_tile.hpp"
#include "backend/tuned/cpu/tiles/sparse_tile.hpp"
#include "backend/tuned/cpu/tiles/winograd_tile.hpp"

namespace pragmanet::cpu {

template <class Isa>
constexpr Tiles make_tiles(const char* name) {
  return {.name = name,
          .width = Index{Isa::kTileVectors} * Isa::kLanes,
          .depth_block = Isa::kDepthBlock,
          .sparse_width = Index{Isa::kLanes} * (Isa::kLanes > 8 ? 8 : 12),
          .multiply = multiply_block<Isa>,
          .transform = transform<Isa>,
          .multiply_channels = multiply_channels<Isa>,
          .multiply_sparse = multiply_sparse_block<Isa>,
          .compact = compact<Isa>,
          .pool_row = pool_row<Isa>,
          .unpool_row = unpool_row<Isa>,
          .pool_cells = pool_cells<Isa, true>,
          .unpool_cells = pool_cells<Isa, false>,
          .activate = activate_range<Isa>,
          .lstm_cells = lstm_cells<Isa>,
          .spin = spin<Isa>};
}

/// `lane_bits` for an instruction set that has nothing better.
template <int N>
PRAGMANET_INLINE unsigned collect_lane_bits(Vector<std::int32_t, N> mask) {
  unsigned bits = 0;
  for (int lane = 0; lane < N; ++lane) bits |= mask[lane] & (1U << lane);
  return bits;
}

}  // namespace pragmanet::cpu
