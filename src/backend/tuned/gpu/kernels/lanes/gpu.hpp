// Lanes on a GPU. It is a part of lanes.hpp.
#pragma once

namespace pragmanet::gpu {

/// Clauses of `target teams` that give each team its own x, in shared memory.
#define TEAM_MEMORY(x) private(x) allocate(omp_pteam_mem_alloc : x) uses_allocators(omp_pteam_mem_alloc)

/// For loops that index a lane's arrays: a run-time index would move them from registers to memory.
#define UNROLL _Pragma("unroll")

template <class T, int Lanes>
struct PerLane {
  T value;

  LANE_INLINE T& operator[](int) { return value; }
};

#pragma omp begin declare target
extern "C" __attribute__((address_space(3))) Quad pragmanet_dynamic_memory[];
#pragma omp end declare target

/// Stands in a TEAM_MEMORY clause for a T that the launch provides.
template <class T>
struct DynamicMemory {
  LANE_INLINE T& get() { return *reinterpret_cast<T*>((Quad*)pragmanet_dynamic_memory); }
};

#ifdef __NVPTX__
LANE_INLINE int own_lane() { return __nvvm_read_ptx_sreg_tid_x(); }
LANE_INLINE int team_lanes() { return __nvvm_read_ptx_sreg_ntid_x(); }
LANE_INLINE float from_lane_across(float x, int distance) {
  return __nvvm_shfl_sync_bfly_f32(~0U, x, distance, kWarpSize - 1);
}
#else
// A wave of 64 is two warps, which exchange nothing with each other.
LANE_INLINE int own_lane() { return __builtin_amdgcn_workitem_id_x(); }
LANE_INLINE int team_lanes() { return __builtin_amdgcn_workgroup_size_x(); }
LANE_INLINE float from_lane_across(float x, int distance) {
  return std::bit_cast<float>(
      __builtin_amdgcn_ds_bpermute(4 * (own_lane() ^ distance), std::bit_cast<int>(x)));
}
#endif

/// No barrier may stand inside `body`.
template <int Lanes, class Body>
LANE_INLINE void each_lane(const Body& body) {
  const int lane = own_lane();
  __builtin_assume(lane < Lanes);
  [[clang::always_inline]] body(lane);
}

/// OMP_TEAMS_THREAD_LIMIT can shrink a team, which would then compute only part of a tile.
LANE_INLINE bool team_has(int lanes) { return team_lanes() == lanes; }

/// Leaves every lane with its warp's values combined.
template <int Lanes, class Combine>
LANE_INLINE void reduce_warps(PerLane<float, Lanes>& x, const Combine& combine) {
  UNROLL for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    x.value = combine(x.value, from_lane_across(x.value, distance));
  }
}

#if !defined(__NVPTX__) || __CUDA_ARCH__ < 800

// With no asynchronous copies, other teams have to hide the wait for memory.
template <int N>
LANE_INLINE void start_copy(float* to, const float* from, bool valid) {
  *reinterpret_cast<Pack<float, N>*>(to) =
      valid ? *reinterpret_cast<const Pack<float, N>*>(from) : Pack<float, N>{};
}

LANE_INLINE void close_copy_group() {}

template <int Groups>
LANE_INLINE void finish_copies_but() {}

/// The host refuses every precision but fp32 on these cards.
template <Precision P, int Lanes>
LANE_INLINE void multiply_warps(PerLane<Block[2], Lanes>&, PerLane<Block, Lanes>&, PerLane<Block, Lanes>&) {
  __builtin_trap();
}

#else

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

/// A product of 32 x 32 x 16 on each warp's tensor cores. The CPU's version says what it computes.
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

#endif

}  // namespace pragmanet::gpu
