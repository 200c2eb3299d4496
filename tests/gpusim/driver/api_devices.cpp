// Devices and contexts.
#include <atomic>
#include <cstdio>

#include "driver/api.hpp"
#include "driver/stats.hpp"

using namespace gpusim;

struct gpusim::Context {
  std::atomic<bool> active = false;
  std::atomic<unsigned> flags = 0;
  std::atomic<size_t> limits[3] = {1024, 1 << 20, 8 << 20};  // stack, printf buffer, heap
};

namespace {

Context contexts[kMaxDevices];
thread_local Context* current = nullptr;

bool exists(int device) { return device >= 0 && device < settings().devices; }

// By their numbers in CUdevice_attribute.
std::optional<int> attribute_of(int device, int attribute) {
  const Card& card = simulated_card();
  switch (attribute) {
    case 1:
    case 2:
    case 3: return kMaxThreadsPerTeam;
    case 4: return 64;         // block depth
    case 5: return INT32_MAX;  // grid width
    case 6:
    case 7: return 65535;  // grid height and depth
    case 8: return kMaxSharedBytes;
    case 9: return 65536;  // constant memory
    case 10: return kWarpSize;
    case 12:
    case 82: return 65536;                  // registers of a block and of a multiprocessor
    case 13: return 1000 * card.megahertz;  // clock, kHz
    case 16: return card.multiprocessors;   // multiprocessors
    case 19:
    case 31:
    case 41: return 1;                     // mapped host memory, concurrent kernels, unified addressing
    case 33: return device + 1;            // PCI bus
    case 38: return card.cache_mib << 20;  // L2 cache
    case 39: return 2048;                  // threads of a multiprocessor
    case 75: return settings().sm / 10;
    case 76: return settings().sm % 10;
    case 81: return card.shared_kib << 10;       // shared memory of a multiprocessor
    case 97: return card.team_shared_kib << 10;  // of a team that opts in
    default: return attribute > 0 && attribute < 160 ? std::optional(0) : std::nullopt;
  }
}

}  // namespace

int gpusim::current_device(const char* call) {
  if (!current) fail(format("%s: this thread has no current context", call));
  return current - contexts;
}

#pragma GCC visibility push(default)
extern "C" {

Result cuInit(unsigned) { return kSuccess; }
Result cuDriverGetVersion(int* version) { return answer(version, 13000); }
Result cuDeviceGetCount(int* count) { return answer(count, settings().devices); }
Result cuDeviceGet(int* device, int index) { return exists(index) ? answer(device, index) : kInvalidDevice; }
Result cuDeviceTotalMem_v2(size_t* bytes, int) { return answer(bytes, kDeviceBytes); }
Result cuDeviceCanAccessPeer(int* can, int device, int peer) { return answer(can, device != peer); }

Result cuDeviceGetName(char* name, int length, int) {
  std::snprintf(name, length, "gpusim sm_%d", settings().sm);
  return kSuccess;
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  if (!exists(device)) return kInvalidDevice;
  const auto found = attribute_of(device, attribute);
  return found ? answer(value, *found) : kInvalidValue;
}

Result cuGetErrorString(int error, const char** text) {
  return answer(text, error == kSuccess          ? "no error"
                      : error == kOutOfMemory    ? "out of memory"
                      : error == kInvalidDevice  ? "invalid device ordinal"
                      : error == kNoContext      ? "invalid device context"
                      : error == kNoBinaryForGpu ? "no kernel image is available for execution on the device"
                      : error == kLaunchFailed   ? "unspecified launch failure"
                      : error == kNotFound       ? "named symbol not found"
                                                 : "invalid argument");
}

Result cuDevicePrimaryCtxRetain(Context** context, int device) {
  if (!exists(device)) return kInvalidDevice;
  contexts[device].active = true;
  return answer(context, &contexts[device]);
}

Result cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  if (!exists(device)) return kInvalidDevice;
  *flags = contexts[device].flags;
  return answer(active, contexts[device].active.load());
}

Result cuDevicePrimaryCtxSetFlags_v2(int device, unsigned flags) {
  return exists(device) ? answer(&contexts[device].flags, flags) : kInvalidDevice;
}

Result cuDevicePrimaryCtxRelease_v2(int) { return kSuccess; }
Result cuCtxSetCurrent(Context* context) { return answer(&current, context); }
Result cuCtxGetCurrent(Context** context) { return answer(context, current); }
Result cuCtxGetDevice(int* device) { return current ? answer(device, current - contexts) : kNoContext; }
Result cuCtxEnablePeerAccess(Context*, unsigned) { return kSuccess; }

Result cuCtxGetLimit(size_t* value, unsigned limit) {
  return !current ? kNoContext : limit < 3 ? answer(value, current->limits[limit].load()) : kInvalidValue;
}

Result cuCtxSetLimit(unsigned limit, size_t value) {
  return !current ? kNoContext : limit < 3 ? answer(&current->limits[limit], value) : kInvalidValue;
}

Result cuProfilerStart() { return set_profiling(true), kSuccess; }
Result cuProfilerStop() { return set_profiling(false), kSuccess; }

}  // extern "C"
#pragma GCC visibility pop
