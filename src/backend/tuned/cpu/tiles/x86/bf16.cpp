#include <immintrin.h>

#include "backend/tuned/cpu/tiles/bf16/make_unit.hpp"

namespace pragmanet::cpu {
namespace {

struct Avx512Bf16 {
  static constexpr int kLanes = 16;

  static __mmask16 first(Index count) { return (1U << count) - 1; }
  static Sixteen load_first(const float* from, Index count) {
    return _mm512_maskz_loadu_ps(first(count), from);
  }
  static void store_first(float* to, Sixteen vector, Index count) {
    _mm512_mask_storeu_ps(to, first(count), vector);
  }

  /// The instruction takes the upper half first.
  static Halves round(Sixteen x, Sixteen y) { return reinterpret_cast<Halves>(_mm512_cvtne2ps_pbh(y, x)); }

  static Sixteen add_products(Sixteen sums, Pairs a, Pairs b) {
    return _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
  }
};

/// In assembly, since GCC's intrinsics take no template argument for a register.
struct Amx : Avx512Bf16 {
  Amx() {
    struct alignas(64) Shapes {
      std::uint8_t palette = 1, start_row = 0, reserved[14] = {};
      std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static_assert(sizeof(Shapes) == 64);
    static constexpr Shapes kSquares;
    asm volatile("ldtilecfg %0" : : "m"(kSquares));
  }
  ~Amx() { asm volatile("tilerelease"); }

  template <int Tile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }

  template <int Tile>
  static void load(const Pair* from) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2"
                 :
                 : "r"(from), "r"(bytes_of<Pair>(16)), "i"(Tile)
                 : "memory");
  }

  template <int Tile>
  static void store(float* to,
                    Index pitch) {  // NOLINT(readability-non-const-parameter): the instruction writes.
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
                 :
                 : "r"(to), "r"(bytes_of<float>(pitch)), "i"(Tile)
                 : "memory");
  }

  template <int Sums, int A, int B>
  static void add_product() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
  }
};

}  // namespace

extern const Bf16Unit kAmx = make_unit<MatrixTile<Amx>>("amx", true);
extern const Bf16Unit kAvx512Bf16 = make_unit<DotTile<Avx512Bf16>>("avx512", false);

}  // namespace pragmanet::cpu
