// The tiles' tensor-core instructions without their loads.
#include "backend/tuned/gpu/kernels/lanes.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {

template <Precision P>
double spin(const Grid& grid, Index rounds, float* sink) {
  // Each round adds a team until there are many waves of them, and from then on lengthens their loops.
  constexpr int kWarps = 8, kLanes = kWarps * kWarpSize;
  const int tiles = static_cast<int>(std::min<Index>(rounds, 16384)),
            length = 32 * static_cast<int>(rounds / tiles);
#pragma omp target teams device(grid.device) num_teams(grid.teams(tiles)) thread_limit(grid.threads(kLanes)) \
    is_device_ptr(sink)
#pragma omp parallel
  each_tile<kLanes>(tiles, [&](int) {
    PerLane<Block[2], kLanes> sums = {};
    PerLane<Block, kLanes> operand;
    each_lane<kLanes>([&](int lane) {
      UNROLL for (int i = 0; i < 16; ++i) operand[lane].at[i / 4][i % 4] = static_cast<float>(lane + i);
    });
    for (int i = 0; i < length; ++i) multiply_warps<P>(sums, operand, operand);
    each_lane<kLanes>([&](int lane) {
      float total = 0;
      UNROLL for (int i = 0; i < 32; ++i) total += sums[lane][i / 16].at[i / 4 % 4][i % 4];
      if (total < 0) *sink = total;
    });
  });
  return 2.0 * 32 * 32 * (P == Precision::bf16 ? 32 : 16) * kWarps * length * tiles;
}

template double spin<Precision::tf32>(const Grid&, Index, float*);
template double spin<Precision::bf16>(const Grid&, Index, float*);

}  // namespace pragmanet::gpu
