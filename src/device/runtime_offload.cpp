#include <omp.h>

#include "device/runtime.hpp"

namespace pragmanet::runtime {

#pragma omp declare target
bool gpu_says_yes() { return true; }
#pragma omp declare variant(gpu_says_yes) match(device = {kind(gpu)})
bool running_on_gpu() { return false; }
#pragma omp end declare target

const char* offload_targets() { return PRAGMANET_OFFLOAD_TARGETS; }

const char* offload_flags() { return PRAGMANET_OFFLOAD_FLAGS; }

int device_count() { return omp_get_num_devices(); }

Device::Kind probe(int device) {
  Device::Kind kind = Device::Kind::host;
#pragma omp target device(device) map(tofrom : kind)
  if (!omp_is_initial_device()) kind = running_on_gpu() ? Device::Kind::gpu : Device::Kind::offload_cpu;
  return kind;
}

void echo(int device, Index first, Index* answer, Index last) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(answer)
  for (int i = 0; i < 1; ++i) {
    if (first == kEcho && last == -kEcho) *answer = kEcho;
  }
}

void* allocate(int device, Index bytes) { return omp_target_alloc(bytes, device); }

void release(int device, void* memory) { omp_target_free(memory, device); }

bool copy(int to_device, void* to, int from_device, const void* from, Index bytes) {
  return omp_target_memcpy(to, from, bytes, 0, 0, to_device, from_device) == 0;
}

}  // namespace pragmanet::runtime
