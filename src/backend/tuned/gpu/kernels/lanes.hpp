// Tiles are written once, for a team of "lanes" in warps of 32. This file is all that differs between
// devices:
//   NVIDIA GPU  a lane is a thread, and a PerLane<T> is a T in its registers.
//   CPU         each OpenMP thread plays whole warps, a PerLane<T> is an array, and warp instructions are
//   loops.
// So tiling, edges and barriers are tested without a GPU, on any number of threads.
#pragma once

#include <omp.h>

#include <bit>
#include <cstdint>

#include "backend/precision.hpp"

#if defined(__AMDGCN__) || (defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800)
#error "the tiles need NVIDIA's sm_80 or later"
#endif

#define LANE_INLINE [[gnu::always_inline]] inline

/// A #pragma inside a macro.
#define DIRECTIVE(...) _Pragma(DIRECTIVE_TEXT(__VA_ARGS__))
#define DIRECTIVE_TEXT(...) #__VA_ARGS__

namespace pragmanet::gpu {

inline constexpr int kWarpSize = 32;

/// N numbers that move in one instruction. A struct would be split up by the optimiser.
template <class T, int N>
using Pack = T __attribute__((ext_vector_type(N)));

using Quad = Pack<float, 4>;

/// The unit of a lane's work: 4 rows by 4 columns of a product, or 4 lines of an operand at 4 depths.
struct Block {
  float at[4][4];
};

/// Tensor cores cut a float down to TF32. Scaled by this first, it is rounded without bias, to within 0.7 of
/// the last place, and a NaN stays one. That takes one instruction, where rounding to nearest takes three.
inline constexpr float kTf32Rounding = 1 + 0.347F / 1024;

#ifdef __NVPTX__

/// Clauses of `target teams` that give each team its own x, in shared memory.
#define TEAM_MEMORY(x) private(x) allocate(omp_pteam_mem_alloc : x) uses_allocators(omp_pteam_mem_alloc)

/// For loops that index a lane's arrays: a run-time index would move them from registers to memory.
#define UNROLL _Pragma("unroll")

template <class T, int Lanes>
struct PerLane {
  T value;

  LANE_INLINE T& operator[](int) { return value; }
};

/// No barrier may stand inside `body`.
template <int Lanes, class Body>
LANE_INLINE void each_lane(const Body& body) {
  const int lane = __nvvm_read_ptx_sreg_tid_x();
  __builtin_assume(lane < Lanes);
  [[clang::always_inline]] body(lane);
}

/// OMP_TEAMS_THREAD_LIMIT can shrink a team, which would then compute only part of a tile.
LANE_INLINE bool team_has(int lanes) { return __nvvm_read_ptx_sreg_ntid_x() == lanes; }

/// Starts copying N floats from device memory to team memory, or zeros if they aren't `valid`.
template <int N>
LANE_INLINE void start_copy(float* to, const float* from, bool valid) {
  using Shared = __attribute__((address_space(3))) float;
  const auto offset = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>((Shared*)to));
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(offset), "l"(from), "n"(4 * N),
               "r"(valid ? 4 * N : 0)
               : "memory");
}

LANE_INLINE void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all of this lane's copies, except those in its latest `Groups`.
template <int Groups>
LANE_INLINE void finish_copies_but() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Groups) : "memory");
}

/// Leaves every lane with its warp's values combined.
template <int Lanes, class Combine>
LANE_INLINE void reduce_warps(PerLane<float, Lanes>& x, const Combine& combine) {
  UNROLL for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    x.value = combine(x.value, __nvvm_shfl_sync_bfly_f32(~0U, x.value, distance, kWarpSize - 1));
  }
}

/// A line's four depths as an `mma` takes them: four TF32, or two pairs of BF16.
template <Precision P>
struct Rounded {
  LANE_INLINE explicit Rounded(const Block& block) {
    UNROLL for (int line = 0; line < 4; ++line) {
      const float* x = block.at[line];
      UNROLL for (int i = 0; i < kWords; ++i) {
        if constexpr (P == Precision::tf32) {
          at[line][i] = std::bit_cast<std::uint32_t>(x[i] * kTf32Rounding);
        } else {
          asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(at[line][i]) : "f"(x[2 * i + 1]), "f"(x[2 * i]));
        }
      }
    }
  }

  static constexpr int kWords = P == Precision::tf32 ? 4 : 2;
  std::uint32_t at[4][kWords];
};

#define PRAGMANET_MMA(shape, type)                                                                           \
  asm volatile(                                                                                              \
      "mma.sync.aligned." shape ".row.col.f32." type "." type                                                \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                                           \
      : "+f"(left.at[r][j]), "+f"(right.at[r][j]), "+f"(left.at[r + 1][j]), "+f"(right.at[r + 1][j])         \
      : "r"(x.at[r][k]), "r"(x.at[r + 1][k]), "r"(x.at[r][k + 1]), "r"(x.at[r + 1][k + 1]), "r"(y.at[j][k]), \
        "r"(y.at[j][k + 1]))

/// A product of 32 x 32 x 16 on each warp's tensor cores. The CPU's version below says what it computes.
template <Precision P, int Lanes>
LANE_INLINE void multiply_warps(PerLane<Block[2], Lanes>& sums, PerLane<Block, Lanes>& a,
                                PerLane<Block, Lanes>& b) {
  const Rounded<P> x(a.value), y(b.value);
  auto& [left, right] = sums.value;
  UNROLL for (int k = 0; k < Rounded<P>::kWords; k += 2) {
    UNROLL for (int r = 0; r < 4; r += 2) {
      UNROLL for (int j = 0; j < 4; ++j) {
        if constexpr (P == Precision::tf32) {
          PRAGMANET_MMA("m16n8k8", "tf32");
        } else {
          PRAGMANET_MMA("m16n8k16", "bf16");
        }
      }
    }
  }
}

#else

// The CPU's runtime lacks omp_pteam_mem_alloc, and would warn at every launch.
#define TEAM_MEMORY(x) private(x)
#define UNROLL _Pragma("nounroll")

template <class T, int Lanes>
struct PerLane {
  T values[Lanes];

  T& operator[](int lane) { return values[lane]; }
};

template <int Lanes, class Body>
void each_lane(const Body& body) {
  for (int warp = omp_get_thread_num(); warp < Lanes / kWarpSize; warp += omp_get_num_threads()) {
    UNROLL for (int i = 0; i < kWarpSize; ++i) body(warp * kWarpSize + i);
  }
}

inline bool team_has(int) { return true; }

template <int N>
void start_copy(float* to, const float* from, bool valid) {
  for (int i = 0; i < N; ++i) to[i] = valid ? from[i] : 0;
}

inline void close_copy_group() {}

template <int Groups>
void finish_copies_but() {}

template <int Lanes, class Combine>
void reduce_warps(PerLane<float, Lanes>& x, const Combine& combine) {
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    each_lane<Lanes>([&](int lane) {
      if ((lane & distance) == 0) x[lane] = x[lane + distance] = combine(x[lane], x[lane + distance]);
    });
  }
}

/// To 10 bits of fraction, or to 7 with ties to even.
template <Precision P>
float rounded(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(P == Precision::tf32 ? x * kTf32Rounding : x);
  const std::uint32_t result =
      P == Precision::tf32 ? bits & ~0x1fffU : (bits + 0x7fff + (bits >> 16 & 1)) & ~0xffffU;
  return x != x ? x : std::bit_cast<float>(result);
}

/// A warp is 8 groups of 4 lanes. A group holds 4 lines of each operand, and each of its lanes 4 of the 16
/// depths. Lane t of a group gets the group's lines of `a` times the lines of `b` in groups 2t and 2t + 1.
template <Precision P, int Lanes>
void multiply_warps(PerLane<Block[2], Lanes>& sums, PerLane<Block, Lanes>& a, PerLane<Block, Lanes>& b) {
  each_lane<Lanes>([&](int lane) {
    for (int half = 0; half < 2; ++half) {
      const int a_group = lane / 4 * 4, b_group = lane / kWarpSize * kWarpSize + (lane % 4 * 2 + half) * 4;
      UNROLL for (int k = 0; k < 16; ++k) {
        for (int i = 0; i < 16; ++i) {
          sums[lane][half].at[i / 4][i % 4] += rounded<P>(a[a_group + k / 4].at[i / 4][k % 4]) *
                                               rounded<P>(b[b_group + k / 4].at[i % 4][k % 4]);
        }
      }
    }
  });
}

#endif

/// body(tile) in every thread of a team. `num_teams` is only a request, so a team may take several tiles.
template <int Lanes, class Body>
LANE_INLINE void each_tile(int tiles, const Body& body) {
  if (!team_has(Lanes)) __builtin_trap();
  for (int tile = omp_get_team_num(); tile < tiles; tile += omp_get_num_teams()) {
    [[clang::always_inline]] body(tile);
  }
}

}  // namespace pragmanet::gpu
