// For every 64-bit Arm processor. SVE is no wider than this on Grace and Graviton 4.
#include <arm_neon.h>

#include "backend/tuned/cpu/tiles/make_tiles.hpp"

namespace pragmanet::cpu {
namespace {

struct Neon : LaneByLane<4> {
  static constexpr int kTileVectors = 4;  // 24 sums of 32 registers
  static constexpr Index kDepthBlock = 512;

  static unsigned lane_bits(Vector<std::int32_t, kLanes> mask) {
    return vaddvq_s32(reinterpret_cast<int32x4_t>(mask & Vector<std::int32_t, kLanes>{1, 2, 4, 8}));
  }
};

}  // namespace

extern const Tiles kNeonTiles = make_tiles<Neon>("neon");

}  // namespace pragmanet::cpu
