#include <immintrin.h>

#include "backend/tuned/cpu/tiles/make_tiles.hpp"

namespace pragmanet::cpu {
namespace {

struct Avx512 {
  static constexpr int kLanes = 16;
  static constexpr int kTileVectors = 4;  // 24 sums of 32 registers
  static constexpr Index kDepthBlock = 384;

  static unsigned lane_bits(Vector<std::int32_t, kLanes> mask) {
    const auto lanes = reinterpret_cast<__m512i>(mask);
    return _mm512_test_epi32_mask(lanes, lanes);
  }
};

}  // namespace

extern const Tiles kAvx512Tiles = make_tiles<Avx512>("avx512");

}  // namespace pragmanet::cpu
