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

  /// It may write a whole vector of entries.
  static int list_lanes(unsigned kept, Index column, const float* values, SparseEntry* entries) {
    using Lanes = Vector<std::int32_t, kLanes>;
    const Lanes all = Lanes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} + static_cast<int>(column);
    const auto columns =
                   reinterpret_cast<Lanes>(_mm512_maskz_compress_epi32(kept, reinterpret_cast<__m512i>(all))),
               bits = reinterpret_cast<Lanes>(_mm512_maskz_compress_ps(kept, load<kLanes>(values)));
    store(entries,
          __builtin_shufflevector(columns, bits, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
    store(entries + 8, __builtin_shufflevector(columns, bits, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29,
                                               14, 30, 15, 31));
    return __builtin_popcount(kept);
  }

  static __mmask16 first(Index count) { return (1U << count) - 1; }
  static __m512 load_first(const float* from, Index count) {
    return _mm512_maskz_loadu_ps(first(count), from);
  }
  static void store_first(float* to, __m512 vector, Index count) {
    _mm512_mask_storeu_ps(to, first(count), vector);
  }
};

}  // namespace

extern const Tiles kAvx512Tiles = make_tiles<Avx512>("avx512", Tiles::Level::avx512);

}  // namespace pragmanet::cpu
