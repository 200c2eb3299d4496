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
LANE_INLINE Word halves_of(Word a, Word b, bool upper) { return __nvvm_prmt(a, b, upper ? 0x7632 : 0x5410); }
#else
// A wave of 64 is two warps, which exchange nothing with each other but on the matrix cores.
LANE_INLINE int own_lane() { return __builtin_amdgcn_workitem_id_x(); }
LANE_INLINE int team_lanes() { return __builtin_amdgcn_workgroup_size_x(); }
LANE_INLINE float from_lane_across(float x, int distance) {
  return std::bit_cast<float>(
      __builtin_amdgcn_ds_bpermute(4 * (own_lane() ^ distance), std::bit_cast<int>(x)));
}
LANE_INLINE Word halves_of(Word a, Word b, bool upper) {
  return __builtin_amdgcn_perm(b, a, upper ? 0x07060302 : 0x05040100);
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

template <int Lanes, class Body>
LANE_INLINE void each_lane_of_own_waves(const Body& body) {
  each_lane<Lanes>(body);
}

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx940__) || defined(__gfx941__) || \
    defined(__gfx942__) || defined(__gfx950__)

inline constexpr bool kHasWaves = true;

/// A product of 64 x 64 x 16 on each wave's matrix cores. The CPU's version says what it computes.
template <int Lanes>
LANE_INLINE void multiply_waves(PerLane<Block[2], Lanes>& upper, PerLane<Block[2], Lanes>& lower,
                                PerLane<Block, Lanes>& a, PerLane<Block, Lanes>& b) {
  UNROLL for (int k = 0; k < 4; ++k) {
    UNROLL for (int at = 0; at < 16; ++at) {
      const int i = at / 4, j = at % 4;
      float* sums[4]{&upper.value[0].at[i][j], &upper.value[1].at[i][j], &lower.value[0].at[i][j],
                     &lower.value[1].at[i][j]};
      const Quad result = __builtin_amdgcn_mfma_f32_16x16x4f32(
          a.value.at[i][k], b.value.at[j][k], Quad{*sums[0], *sums[1], *sums[2], *sums[3]}, 0, 0, 0);
      UNROLL for (int r = 0; r < 4; ++r) * sums[r] = result[r];
    }
  }
}

#else

inline constexpr bool kHasWaves = false;

template <int Lanes>
void multiply_waves(PerLane<Block[2], Lanes>&, PerLane<Block[2], Lanes>&, PerLane<Block, Lanes>&,
                    PerLane<Block, Lanes>&);

#endif

/// Copies N elements from device memory to team memory, or zeros if they aren't `valid`.
template <int N, class T>
LANE_INLINE void copy_now(T* to, const T* from, bool valid) {
  using Bits = Pack<std::conditional_t<N * sizeof(T) == 2, std::uint16_t, Word>, N == 1 ? 1 : 4>;
  *reinterpret_cast<Bits*>(to) = valid ? *reinterpret_cast<const Bits*>(from) : Bits{};
}

#if !defined(__NVPTX__) || __CUDA_ARCH__ < 800

// With no asynchronous copies, other teams have to hide the wait for memory.
template <int N, class T>
LANE_INLINE void start_copy(T* to, const T* from, bool valid) {
  copy_now<N>(to, from, valid);
}

LANE_INLINE void close_copy_group() {}

template <int Groups>
LANE_INLINE void finish_copies_but() {}

LANE_INLINE Word pair_of(float first, float second) {
  return Bf16(first).bits | Word{Bf16(second).bits} << 16;
}

/// The host refuses every precision but fp32 on these cards.
template <Precision P, int Lanes>
LANE_INLINE void multiply_warps(PerLane<Block[2], Lanes>&, PerLane<Block, Lanes>&, PerLane<Block, Lanes>&) {
  __builtin_trap();
}

#else

/// Starts the copy. A lone bfloat16 is too small for that.
template <int N, class T>
LANE_INLINE void start_copy(T* to, const T* from, bool valid) {
  constexpr int kBytes = N * sizeof(T);
  if constexpr (kBytes < 4) {
    copy_now<N>(to, from, valid);
  } else {
    using Shared = __attribute__((address_space(3))) T;
    const auto offset = static_cast<Word>(reinterpret_cast<std::uintptr_t>((Shared*)to));
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(offset), "l"(from), "n"(kBytes),
                 "r"(valid ? kBytes : 0)
                 : "memory");
  }
}

LANE_INLINE void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all of this lane's copies, except those in its latest `Groups`.
template <int Groups>
LANE_INLINE void finish_copies_but() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Groups) : "memory");
}

/// Two numbers, rounded to bfloat16.
LANE_INLINE Word pair_of(float first, float second) {
  Word pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

/// A block as an `mma` takes it. bfloat16 is stored so already.
template <Precision P>
struct Rounded {
  LANE_INLINE explicit Rounded(const Block& block) {
    UNROLL for (int i = 0; i < 16; ++i) {
      const float x = block.at[i / 4][i % 4];
      at[i / 4][i % 4] = std::bit_cast<Word>(P == Precision::tf32 ? x * kTf32Rounding : x);
    }
  }

  Word at[4][4];
};

#define PRAGMANET_MMA(shape, type)                                                                           \
  asm volatile(                                                                                              \
      "mma.sync.aligned." shape ".row.col.f32." type "." type                                                \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                                           \
      : "+f"(left.at[r][j]), "+f"(right.at[r][j]), "+f"(left.at[r + 1][j]), "+f"(right.at[r + 1][j])         \
      : "r"(x.at[r][k]), "r"(x.at[r + 1][k]), "r"(x.at[r][k + 1]), "r"(x.at[r + 1][k + 1]), "r"(y.at[j][k]), \
        "r"(y.at[j][k + 1]))

/// A product of 32 x 32 x 16 words on each warp's tensor cores. The CPU's version says what it computes.
template <Precision P, int Lanes>
LANE_INLINE void multiply_warps(PerLane<Block[2], Lanes>& sums, PerLane<Block, Lanes>& a,
                                PerLane<Block, Lanes>& b) {
  const Rounded<P> x(a.value), y(b.value);
  auto& [left, right] = sums.value;
  UNROLL for (int k = 0; k < 4; k += 2) {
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
