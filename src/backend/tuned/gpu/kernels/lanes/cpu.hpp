// Lanes on a CPU. It is a part of lanes.hpp.
#pragma once

namespace pragmanet::gpu {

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

template <class T>
struct DynamicMemory {
  T value;

  T& get() { return value; }
};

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

}  // namespace pragmanet::gpu
