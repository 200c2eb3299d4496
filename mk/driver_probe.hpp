// A stand-in for NVIDIA's driver, with one card of ARCHITECTURE. It ends the program with 42 when it is given
// code.
#include <unistd.h>

extern "C" {
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device, int) { return *device = 0, 0; }
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = context, 0; }
int cuModuleLoadData() { _exit(42); }
int cuModuleLoadDataEx() { _exit(42); }

int cuDeviceGetAttribute(int* value, int which, int) {
  *value = which == 75 ? ARCHITECTURE / 10 : which == 76 ? ARCHITECTURE % 10 : 32;
  return 0;
}
}
