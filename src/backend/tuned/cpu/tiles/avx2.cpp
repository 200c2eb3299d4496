#include <immintrin.h>

#include "backend/tuned/cpu/tiles/make_tiles.hpp"

namespace pragmanet::cpu {
namespace {

struct Avx2 {
  static constexpr int kLanes = 8;
  static constexpr int kTileVectors = 2;  // 12 sums of 16 registers
  static constexpr Index kDepthBlock = 384;

  static unsigned lane_bits(Vector<std::int32_t, kLanes> mask) {
    return _mm256_movemask_ps(reinterpret_cast<__m256>(mask));
  }
};

}  // namespace

extern const Tiles kAvx2Tiles = make_tiles<Avx2>("avx2");

}  // namespace pragmanet::cpu
