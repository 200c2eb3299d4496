// Tiles are written once, for a team of "lanes" in warps of 32. These files are all that differs between
// devices:
//   lanes/gpu.hpp  a lane is a thread, and a PerLane<T> is a T in its registers.
//   lanes/cpu.hpp  each OpenMP thread plays whole warps, a PerLane<T> is an array, and a warp's instructions
//   are loops.
// So tiling, edges and barriers are tested without a GPU, on any number of threads.
#pragma once

#include <omp.h>

#include <bit>
#include <cstdint>
#include <type_traits>

#include "backend/precision.hpp"
#include "core/half.hpp"

#define LANE_INLINE [[gnu::always_inline]] inline

/// A #pragma inside a macro.
#define DIRECTIVE(...) _Pragma(DIRECTIVE_TEXT(__VA_ARGS__))
#define DIRECTIVE_TEXT(...) #__VA_ARGS__

/// A clause of `target teams` that promises at most so many threads.
#if PRAGMANET_LAUNCH_BOUNDS
#define LAUNCH_BOUNDS(lanes) ompx_attribute(__attribute__((launch_bounds(lanes))))
#else
#define LAUNCH_BOUNDS(lanes)
#endif

namespace pragmanet::gpu {

inline constexpr int kWarpSize = 32, kWaveSize = 64;

/// In place of std::min, whose reference to a region's argument Clang 21 can lose.
LANE_INLINE int lesser(int a, int b) { return a < b ? a : b; }

/// N numbers that move in one instruction. A struct would be split up by the optimiser.
template <class T, int N>
using Pack = T __attribute__((ext_vector_type(N)));

using Word = std::uint32_t;

/// 16 bytes. In an operand of bfloat16, each float is the bits of two neighbours.
using Quad = Pack<float, 4>;

/// The unit of a lane's work: 4 rows by 4 columns of a product, or 4 words of depth for each of 4 lines of an
/// operand.
struct Block {
  float at[4][4];
};

/// Tensor cores cut a float down to TF32. Scaled by this first, it is rounded without bias, to within 0.7 of
/// the last place, and a NaN stays one. That takes one instruction, where rounding to nearest takes three.
inline constexpr float kTf32Rounding = 1 + 0.347F / 1024;

/// The team memory that a kernel may declare, as the build's probe found it.
inline constexpr int kTeamBytes = PRAGMANET_TEAM_KIB << 10;

}  // namespace pragmanet::gpu

#if defined(__NVPTX__) || defined(__AMDGCN__)
#include "backend/tuned/gpu/kernels/lanes/gpu.hpp"
#else
#include "backend/tuned/gpu/kernels/lanes/cpu.hpp"
#endif

namespace pragmanet::gpu {

/// body(tile) in every thread of a team. `num_teams` is only a request, so a team may take several tiles.
template <int Lanes, class Body>
LANE_INLINE void each_tile(int tiles, const Body& body) {
  if (!team_has(Lanes)) __builtin_trap();
  for (int tile = omp_get_team_num(); tile < tiles; tile += omp_get_num_teams()) {
    [[clang::always_inline]] body(tile);
  }
}

}  // namespace pragmanet::gpu
