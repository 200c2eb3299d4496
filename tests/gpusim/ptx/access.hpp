// Turns the addresses that a kernel uses into host pointers, checking each.
#pragma once

#include <span>

#include "ptx/warp.hpp"

namespace gpusim {

// A range of generic addresses that a warp may use.
struct Region {
  Space space = Space::kGlobal;
  uint64_t address = 0, size = 0;
  std::byte* data = nullptr;
  uint32_t lane_stride = 0;  // each lane has a stack of its own
};

struct Access {
  Space space;
  uint32_t bytes;
  bool writes;
};

// What each lane of one instruction touches.
struct Places {
  alignas(32) std::byte* at[kWarpSize];
  alignas(32) uint64_t address[kWarpSize];  // generic
  Mask shared, global;
};

// The addresses are `base`, a 64-bit operand, plus `offset`. They must be aligned to the size of the access.
void locate(Warp& warp, const Instruction& in, Access access, Operand base, int64_t offset, Mask lanes,
            Places& places);

// One generic address, with no demand on alignment.
std::byte* locate(Warp& warp, const Instruction& in, Access access, uint64_t address, int lane);

}  // namespace gpusim
