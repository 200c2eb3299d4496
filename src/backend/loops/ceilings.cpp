#include "backend/loops/backend.hpp"

namespace pragmanet::loops {

double spin(int device, Index rounds, float* sink) {
  // Each round adds threads until there are many waves of them, and from then on lengthens their loops.
  constexpr Index kMostThreads = 1 << 22, kThreadsPerRound = 256;
  const Index threads = rounds * kThreadsPerRound < kMostThreads ? rounds * kThreadsPerRound : kMostThreads;
  const int length = static_cast<int>(rounds * kThreadsPerRound / threads) * 256;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(sink)
  for (Index thread = 0; thread < threads; ++thread) {
    const float x = 1 / static_cast<float>(thread + 2);
    float a = x, b = 2 * x, c = 3 * x, d = 4 * x;
    for (int i = 0; i < length; ++i) {
      for (int unrolled = 0; unrolled < 16; ++unrolled) {
        a = a * x + 1;
        b = b * x + 1;
        c = c * x + 1;
        d = d * x + 1;
      }
    }
    if (a + b + c + d < 0) *sink = a;
  }
  return 2.0 * 4 * 16 * length * static_cast<double>(threads);
}

void stream(int device, Index count, const float* x, float* y) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < count; ++i) y[i] += x[i];
}

void do_nothing(int device) {
#pragma omp target teams device(device) num_teams(1)
#pragma omp parallel
  {
    asm volatile("");  // Or the compiler would drop the region.
  }
}

}  // namespace pragmanet::loops
