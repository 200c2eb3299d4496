// The runtime of a program that has no offload devices.
#include "device/runtime.hpp"

namespace pragmanet::runtime {

const char* offload_targets() { return ""; }
const char* offload_flags() { return ""; }
int device_count() { return 0; }
Device::Kind probe(int) { return Device::Kind::host; }
void echo(int, Index, Index*, Index) {}
void* allocate(int, Index) { return nullptr; }
void release(int, void*) {}
bool copy(int, void*, int, const void*, Index) { return false; }

}  // namespace pragmanet::runtime
