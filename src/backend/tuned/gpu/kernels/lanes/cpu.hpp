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

/// A thread keeps only its own lanes' values, so it must load the operands of a whole wave to multiply half.
template <int Lanes, class Body>
void each_lane_of_own_waves(const Body& body) {
  each_lane<Lanes>([&](int lane) {
    body(lane);
    body(lane ^ kWarpSize);
  });
}

template <int N, class T>
void start_copy(T* to, const T* from, bool valid) {
  valid ? __builtin_memcpy(to, from, N * sizeof(T)) : __builtin_memset(to, 0, N * sizeof(T));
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

/// Two numbers, rounded to bfloat16.
inline Word pair_of(float first, float second) { return Bf16(first).bits | Word{Bf16(second).bits} << 16; }

/// The lower halves of two words as one, or the upper ones.
inline Word halves_of(Word a, Word b, bool upper) {
  return upper ? a >> 16 | (b & 0xffff0000) : (a & 0xffff) | b << 16;
}

/// What a tensor core makes of a word of each operand: two TF32, or two pairs of bfloat16.
template <Precision P>
float product_of_words(float a, float b) {
  const auto number = [](Word bits) { return std::bit_cast<float>(bits); };
  const auto tf32 = [&](float x) {
    return x != x ? x : number(std::bit_cast<Word>(x * kTf32Rounding) & ~0x1fffU);
  };
  if (P == Precision::tf32) return tf32(a) * tf32(b);
  const auto x = std::bit_cast<Word>(a), y = std::bit_cast<Word>(b);
  return number(x << 16) * number(y << 16) + number(x & 0xffff0000) * number(y & 0xffff0000);
}

/// A warp is 8 groups of 4 lanes. A group holds 4 lines of each operand, and each of its lanes 4 of the 16
/// words. Lane t of a group gets the group's lines of `a` times the lines of `b` in groups 2t and 2t + 1.
template <Precision P, int Lanes>
void multiply_warps(PerLane<Block[2], Lanes>& sums, PerLane<Block, Lanes>& a, PerLane<Block, Lanes>& b) {
  each_lane<Lanes>([&](int lane) {
    for (int half = 0; half < 2; ++half) {
      const int a_group = lane / 4 * 4, b_group = lane / kWarpSize * kWarpSize + (lane % 4 * 2 + half) * 4;
      UNROLL for (int k = 0; k < 16; ++k) {
        for (int i = 0; i < 16; ++i) {
          sums[lane][half].at[i / 4][i % 4] +=
              product_of_words<P>(a[a_group + k / 4].at[i / 4][k % 4], b[b_group + k / 4].at[i % 4][k % 4]);
        }
      }
    }
  });
}

inline constexpr bool kHasWaves = true;

/// Lane 16 d + q of a wave holds quad q of each operand's 64 lines, at quad d of the 16 depths. Its block r
/// gets quad 4 d + r of a's lines times quad q of b's. Blocks 0 and 1 are `upper`.
template <int Lanes>
void multiply_waves(PerLane<Block[2], Lanes>& upper, PerLane<Block[2], Lanes>& lower,
                    PerLane<Block, Lanes>& a, PerLane<Block, Lanes>& b) {
  each_lane<Lanes>([&](int lane) {
    const int wave = lane / kWaveSize * kWaveSize, d = lane % kWaveSize / 16, q = lane % 16;
    UNROLL for (int r = 0; r < 4; ++r) {
      Block& sums = (r < 2 ? upper : lower)[lane][r % 2];
      UNROLL for (int k = 0; k < 16; ++k) {
        const Block &x = a[wave + k / 4 * 16 + 4 * d + r], &y = b[wave + k / 4 * 16 + q];
        for (int i = 0; i < 16; ++i) sums.at[i / 4][i % 4] += x.at[i / 4][k % 4] * y.at[i % 4][k % 4];
      }
    }
  });
}

}  // namespace pragmanet::gpu
