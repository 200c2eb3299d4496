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

  static __m256i first(Index count) {
    return reinterpret_cast<__m256i>(Vector<std::int32_t, kLanes>{0, 1, 2, 3, 4, 5, 6, 7} <
                                     static_cast<int>(count));
  }
  static __m256 load_first(const float* from, Index count) { return _mm256_maskload_ps(from, first(count)); }
  static void store_first(float* to, __m256 vector, Index count) {
    _mm256_maskstore_ps(to, first(count), vector);
  }
};

}  // namespace

extern const Tiles kAvx2Tiles = make_tiles<Avx2>("avx2", Tiles::Level::avx2);

}  // namespace pragmanet::cpu
