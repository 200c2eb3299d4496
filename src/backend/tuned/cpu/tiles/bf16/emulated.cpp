// What Intel's manual says that the instructions do, for tests and for trying bf16 on any processor. It is
// slow.
#include "backend/tuned/cpu/tiles/bf16/make_unit.hpp"
#include "backend/tuned/cpu/tiles/make_tiles.hpp"
#include "core/half.hpp"

namespace pragmanet::cpu {
namespace {

struct Avx512Bf16 : LaneByLane<16> {
  static Halves round(Sixteen x, Sixteen y) {
    Halves both{};
    for (int i = 0; i < 16; ++i) both[i] = Bf16(x[i]).bits, both[16 + i] = Bf16(y[i]).bits;
    return both;
  }

  PRAGMANET_INLINE static Sixteen add_products(Sixteen sums, Pairs a, Pairs b) {
    sums += reinterpret_cast<Sixteen>(a & 0xffff0000) * reinterpret_cast<Sixteen>(b & 0xffff0000);
    return sums + reinterpret_cast<Sixteen>(a << 16) * reinterpret_cast<Sixteen>(b << 16);
  }
};

class Amx : public Avx512Bf16 {
 public:
  template <int Tile>
  void zero() {
    std::fill_n(tiles_[Tile], 16, Pairs{});
  }

  template <int Tile>
  void load(const Pair* from) {
    __builtin_memcpy(tiles_[Tile], from, sizeof tiles_[Tile]);
  }

  template <int Tile>
  void store(float* to, Index pitch) {
    for (Index row = 0; row < 16; ++row) cpu::store(to + row * pitch, tiles_[Tile][row]);
  }

  template <int Sums, int A, int B>
  void add_product() {
    for (int row = 0; row < 16; ++row) {
      auto sums = reinterpret_cast<Sixteen>(tiles_[Sums][row]);
      for (int k = 0; k < 16; ++k) sums = add_products(sums, Pairs{} + tiles_[A][row][k], tiles_[B][k]);
      tiles_[Sums][row] = reinterpret_cast<Pairs>(sums);
    }
  }

 private:
  Pairs tiles_[8][16];
};

}  // namespace

extern const Bf16Unit kEmulatedAmx = make_unit<MatrixTile<Amx>>("emulated-amx", true);
extern const Bf16Unit kEmulatedAvx512Bf16 = make_unit<DotTile<Avx512Bf16>>("emulated-avx512", false);

}  // namespace pragmanet::cpu
