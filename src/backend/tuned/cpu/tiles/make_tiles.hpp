// An instruction set is a struct in an unnamed namespace, so that its instantiations stay in its own file:
//   kLanes        floats in a vector
//   kTileVectors  vectors across the register tile; the sums and one row of b must fit in registers
//   kDepthBlock   see Tiles::depth_block
//   load_first, store_first  the leading lanes of a vector
//   [list_lanes]  lists the lanes of a vector whose bits are set, with no branch
//   lane_bits     the result of a comparison, as a bit for each lane
#pragma once

#include "backend/tuned/cpu/tiles/cell_tile.hpp"
#include "backend/tuned/cpu/tiles/curve_tile.hpp"
#include "backend/tuned/cpu/tiles/dense_tile.hpp"
#include "backend/tuned/cpu/tiles/first_tile.hpp"
#include "backend/tuned/cpu/tiles/norm_tile.hpp"
#include "backend/tuned/cpu/tiles/pool_tile.hpp"
#include "backend/tuned/cpu/tiles/sparse_tile.hpp"
#include "backend/tuned/cpu/tiles/stencil_tile.hpp"
#include "backend/tuned/cpu/tiles/transformer_tile.hpp"
#include "backend/tuned/cpu/tiles/winograd_tile.hpp"

namespace pragmanet::cpu {

template <class Isa>
constexpr Tiles make_tiles(const char* name, Tiles::Level level = Tiles::Level::baseline) {
  return {.name = name,
          .level = level,
          .lanes = Isa::kLanes,
          .width = Index{Isa::kTileVectors} * Isa::kLanes,
          .depth_block = Isa::kDepthBlock,
          .column_block = Isa::kLanes > 8 ? 256 : 128,
          .sparse_width = Index{Isa::kLanes} * (Isa::kLanes > 8 ? 8 : 12),
          .multiply = multiply_block<Isa>,
          .dot = dot<Isa>,
          .transform = transform<Isa>,
          .apply_stencil = apply_stencil<Isa>,
          .stencil_gradient = stencil_gradient<Isa>,
          .add_chunks = add_chunks<Isa>,
          .sweep_norm = sweep_norm<Isa>,
          .multiply_sparse = multiply_sparse_block<Isa>,
          .compact = compact<Isa>,
          .pool_row = pool_row<Isa>,
          .unpool_row = unpool_row<Isa>,
          .pool_cells = pool_cells<Isa, true>,
          .unpool_cells = pool_cells<Isa, false>,
          .pool_patches = pool_patches<Isa, true>,
          .pooled_patches_gradient = pool_patches<Isa, false>,
          .activate = activate_range<Isa>,
          .gate = gate_range<Isa>,
          .gelu = gelu_range<Isa>,
          .mish = mish_range<Isa>,
          .largest = largest<Isa>,
          .exponentials = exponentials<Isa>,
          .lstm_cells = lstm_cells<Isa>,
          .spin = spin<Isa>};
}

/// The routines of an instruction set that has nothing better.
template <int N>
struct LaneByLane {
  static constexpr int kLanes = N;

  PRAGMANET_INLINE static unsigned lane_bits(Vector<std::int32_t, N> mask) {
    unsigned bits = 0;
    for (int lane = 0; lane < N; ++lane) bits |= mask[lane] & (1U << lane);
    return bits;
  }

  static Vector<float, N> load_first(const float* from, Index count) {
    float lanes[N] = {};
    std::copy_n(from, count, lanes);
    return load<N>(lanes);
  }

  static void store_first(float* to, Vector<float, N> vector, Index count) {
    __builtin_memcpy(to, &vector, bytes_of<float>(count));
  }
};

}  // namespace pragmanet::cpu
