// Makes the mistake that the argument names. `strides` makes none: its --stats figures are known.
#include <cassert>
#include <string_view>

#include "check.hpp"
#include "team.hpp"

struct alignas(16) Tile {
  float values[256];
};

void touch(float* x, int index) {
#pragma omp target device(0) is_device_ptr(x)
  x[index] += 1;
}

// Every second float of global memory, and four words to a bank.
void strides(float* x) {
  Tile tile;
#pragma omp target teams num_teams(1) thread_limit(32) is_device_ptr(x) private(tile) \
    allocate(omp_pteam_mem_alloc : tile) uses_allocators(omp_pteam_mem_alloc)
#pragma omp parallel
  {
    volatile float& word = tile.values[4 * omp_get_thread_num()];
    word = x[2 * omp_get_thread_num()];
    x[2 * omp_get_thread_num()] = word;
  }
}

// The mistake here is in LLVM 19's runtime.
void dynamic_schedule(float* x) {
#pragma omp target parallel for is_device_ptr(x) schedule(dynamic)
  for (int i = 0; i < 64; ++i) x[i] = i;
}

int main(int, char** argv) {
  const std::string_view mistake = argv[1];
  std::vector<float> host(64);
  Array<float> array(host, 0);
  float* x = array.data;

  if (mistake == "strides") strides(x);
  if (mistake == "dynamic-schedule") dynamic_schedule(x);
  if (mistake == "overrun") touch(x, 64);
  if (mistake == "underrun") touch(x, -1);
  if (mistake == "null") touch(nullptr, 0);
  if (mistake == "host-pointer") touch(host.data(), 0);
  if (mistake == "other-device") touch(Array<float>(64, 1).data, 0);
  if (mistake == "freed") {
    float* stale = Array<float>(64, 0).data;
    touch(stale, 0);
  }
  if (mistake == "long-copy") omp_target_memcpy(x, host.data(), 256, 4, 0, 0, omp_get_initial_device());
  if (mistake == "uninitialized") {
    Array<float> fresh(1, 0);
    run_team<Tile>(1, [y = fresh.data, x](Tile& tile, int) {
      PTX("ld.shared.f32 %0, [%1];" : "=f"(x[0]) : "r"(shared_address(&tile)));
      x[1] = y[0];
    });
    std::printf("%f %f\n", array.download()[0], array.download()[1]);
  }
  if (mistake == "misaligned")
    run_team<Tile>(32,
                   [x](Tile&, int thread) { PTX("st.v2.f32 [%0], {%1, %1};" ::"l"(x + thread), "f"(0.0f)); });
  if (mistake == "shared-overrun")
    run_team<Tile>(64, [x](Tile& tile, int thread) {
      x[thread] = static_cast<volatile float*>(tile.values)[thread + 200];
    });
  if (mistake == "write-race")
    run_team<Tile>(64, [x](Tile& tile, int thread) {
      tile.values[thread % 32] = thread;
#pragma omp barrier
      x[thread] = tile.values[thread % 7];
    });
  if (mistake == "deadlock")
    run_team<Tile>(64, [](Tile&, int thread) { PTX("barrier.sync %0;" ::"r"(thread / 32 + 1)); });
  if (mistake == "shuffle-deadlock")
    run_team<Tile>(32, [](Tile&, int thread) {
      if (thread < 16) PTX("shfl.sync.down.b32 %0, %0, 1, 31, -1;" : "+r"(thread));
#pragma omp barrier
      PTX("bar.sync 1;");
    });
  if (mistake == "divergent-barrier")
    run_team<Tile>(32, [](Tile&, int thread) {
      if (thread < 16) PTX("bar.sync 0;");
      PTX("bar.sync 0; bar.sync 1;");
    });
  if (mistake == "partial-mma")
    run_team<Tile>(16, [](Tile&, int) {
      PTX("{ .reg .b32 r; mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {r,r,r,r}, {r,r}, {r}, "
          "{r,r,r,r}; }");
    });
  if (mistake == "trap")
    run_team<Tile>(64, [](Tile&, int thread) {
      if (thread == 37) __builtin_trap();
    });
  if (mistake == "assert") run_team<Tile>(64, [](Tile&, int thread) { assert(thread != 37); });
  if (mistake == "unknown") run_team<Tile>(1, [](Tile&, int) { PTX("pmevent 1;"); });
}
