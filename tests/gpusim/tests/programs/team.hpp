// For tests that are written thread by thread, in inline PTX.
#pragma once

#include <omp.h>

#include <cstdint>

#ifdef __NVPTX__
#define PTX(...) asm volatile(__VA_ARGS__)
#else
#define PTX(...)
#endif

[[gnu::always_inline]] inline uint32_t shared_address([[maybe_unused]] const void* pointer) {
  uint64_t address = 0;
  PTX("cvta.to.shared.u64 %0, %1;" : "=l"(address) : "l"(pointer));
  return address;
}

// Calls body(shared memory, thread) in one team on device 0. The body must capture by value.
template <class Shared, class Body>
void run_team(int threads, Body body) {
  Shared shared;
#pragma omp target teams num_teams(1) thread_limit(threads) firstprivate(body) private(shared) \
    allocate(omp_pteam_mem_alloc : shared) uses_allocators(omp_pteam_mem_alloc)
#pragma omp parallel
  body(shared, omp_get_thread_num());
}
