// 128-bit vectors, which the compiler turns into SSE2, VSX or whatever else the processor has.
#include "backend/tuned/cpu/tiles/make_tiles.hpp"

namespace pragmanet::cpu {
namespace {

struct Portable : LaneByLane<4> {
#ifdef __x86_64__
  static constexpr int kTileVectors = 2;  // 12 sums of 16 registers
#else
  static constexpr int kTileVectors = 4;  // 24 sums of 32
#endif
  static constexpr Index kDepthBlock = 384;
};

}  // namespace

extern const Tiles kPortableTiles = make_tiles<Portable>("portable");

}  // namespace pragmanet::cpu
