// For SVE of 256 bits, as on Graviton 3. It is compiled for that length, and runs on no other.
#include <arm_sve.h>

#include "backend/tuned/cpu/tiles/make_tiles.hpp"

namespace pragmanet::cpu {
namespace {

struct Sve256 {
  static constexpr int kLanes = 8;
  static constexpr int kTileVectors = 4;  // 24 sums of 32 registers
  static constexpr Index kDepthBlock = 512;

  using Floats = Vector<float, kLanes>;
  using Integers = Vector<std::int32_t, kLanes>;

  static unsigned lane_bits(Integers mask) {
    const svint32_t bits = mask & Integers{1, 2, 4, 8, 16, 32, 64, 128};
    return svorv(svptrue_b32(), bits);
  }

  static svbool_t first(Index count) { return svwhilelt_b32(Index{0}, count); }
  static Floats load_first(const float* from, Index count) { return svld1(first(count), from); }
  static void store_first(float* to, Floats vector, Index count) { svst1_f32(first(count), to, vector); }
};

}  // namespace

extern const Tiles kSve256Tiles = make_tiles<Sve256>("sve256");

}  // namespace pragmanet::cpu
