// The tiles of 32 by 32 sums for AMX and for AVX-512 BF16. Each is written over a struct of instructions,
// which is real in x86/bf16.cpp and portable in emulated.cpp. All such structs have 16 lanes, load_first,
// store_first and
//   round(x, y)  the 32 floats as bfloat16, in order
#pragma once

#include "backend/tuned/cpu/bf16.hpp"
#include "backend/tuned/cpu/tiles/finish.hpp"

namespace pragmanet::cpu {

using Sixteen = Vector<float, 16>;
using Pairs = Vector<Pair, 16>;
using Halves = Vector<std::uint16_t, 32>;

/// Registers 0 to 3 hold the sums, 4 and 5 the squares of a, and 6 and 7 those of b. `Amx` has them while it
/// lives.
template <class Amx>
struct MatrixTile : Amx {
  PRAGMANET_INLINE void multiply(const Pair* a, const Pair* b, Index steps, float* sums) {
    this->template zero<0>(), this->template zero<1>(), this->template zero<2>(), this->template zero<3>();
    for (Index step = 0; step < steps; ++step, a += 2 * kSquare, b += 2 * kSquare) {
      this->template load<4>(a);
      this->template load<6>(b);
      this->template add_product<0, 4, 6>();
      this->template load<7>(b + kSquare);
      this->template add_product<1, 4, 7>();
      this->template load<5>(a + kSquare);
      this->template add_product<2, 5, 6>();
      this->template add_product<3, 5, 7>();
    }
    this->template store<0>(sums, kBand);
    this->template store<1>(sums + 16, kBand);
    this->template store<2>(sums + 16 * kBand, kBand);
    this->template store<3>(sums + 16 * kBand + 16, kBand);
  }
};

/// Eight rows at a time. `Isa::add_products(sums, a, b)` adds to each lane the two products of its pairs.
template <class Isa>
struct DotTile : Isa {
  PRAGMANET_INLINE void multiply(const Pair* a, const Pair* b, Index steps, float* sums) {
    for (Index first = 0; first < kBand; first += 8) {
      Sixteen left[8] = {}, right[8] = {};
      for (Index at = 0; at < steps * 2 * kSquare; at += 2 * kSquare) {
#pragma GCC unroll 2
        for (Index k = 0; k < 16; ++k) {
          const Pairs lefts = load<16>(b + at + 16 * k), rights = load<16>(b + at + kSquare + 16 * k);
#pragma GCC unroll 8
          for (Index r = 0; r < 8; ++r) {
            const Pairs own = Pairs{} + a[at + 16 * (first + r) + k];
            left[r] = Isa::add_products(left[r], own, lefts);
            right[r] = Isa::add_products(right[r], own, rights);
          }
        }
      }
#pragma GCC unroll 8
      for (Index r = 0; r < 8; ++r)
        store(sums + (first + r) * kBand, left[r]), store(sums + (first + r) * kBand + 16, right[r]);
    }
  }
};

template <class Tile>
void multiply_bands(const BandProduct& shared_job) {
  const BandProduct job = shared_job;  // A copy that the stores cannot alias.
  Tile tile;
  alignas(64) float sums[kBand * kBand];
  for (Index column = 0; column < job.columns; column += kBand) {
    tile.multiply(job.a, job.b + column / kBand * job.b_step, ceil_div(job.depth, kBand), sums);
    for (Index r = 0; r < job.rows; ++r) {
      for_lanes<Tile>(least(kBand, job.columns - column), [&](auto lanes, Index i) PRAGMANET_INLINE_LAMBDA {
        finish(lanes, load<16>(sums + r * kBand + i), job.epilogue, column + i, job.c + job.c_rows[r]);
      });
    }
  }
}

template <class Tile>
double spin_bands(Index rounds) {
  constexpr Index kSteps = 8;
  alignas(64) Pair band[band_size(kSteps * kBand)];
  for (Pair& pair : band) pair = 0x3f803f80;  // Ones.
  alignas(64) float sums[kBand * kBand];
  Tile tile;
  const Index turns = ceil_div(rounds, 256);
  for (Index turn = 0; turn < turns; ++turn) {
    tile.multiply(band, band, kSteps, sums);
    asm volatile("" : : "r"(sums), "r"(band) : "memory");
  }
  return 2.0 * kSteps * kBand * kBand * kBand * static_cast<double>(turns);
}

}  // namespace pragmanet::cpu
