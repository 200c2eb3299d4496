// Uses everything that the GPU tiles need of a compiler. It is built, and never run.
#include "backend/tuned/gpu/kernels/lanes.hpp"

int main(int count, char** arguments) {
  using namespace pragmanet::gpu;
  auto* data = reinterpret_cast<float*>(arguments);
  Block team[kTeamBytes / sizeof(Block)];
#pragma omp target teams thread_limit(count) is_device_ptr(data) TEAM_MEMORY(team) LAUNCH_BOUNDS(32)
#pragma omp parallel
  each_tile<32>(count, [&](int) {
    PerLane<Block[2], 32> sums = {};
    PerLane<Block, 32> operand;
    start_copy<4>(team[count].at[0], data, true);
    finish_copies_but<0>();
#pragma omp barrier
    each_lane<32>([&](int lane) { operand[lane] = team[lane]; });
    multiply_warps<pragmanet::Precision::bf16>(sums, operand, operand);
    each_lane<32>([&](int lane) { data[lane] = sums[lane][0].at[0][0]; });
  });
}
