// Functions that LLVM's runtimes insist on finding, and that are not simulated. Each says so by name.
#include "driver/support.hpp"

#define MISSING(name) \
  extern "C" [[gnu::visibility("default")]] int name() { gpusim::fail(#name " is not simulated"); }

// clang-format off
MISSING(cuDeviceTotalMem) MISSING(cuLaunchHostFunc) MISSING(cuMemAddressFree) MISSING(cuMemAddressReserve)
MISSING(cuMemAllocHost) MISSING(cuMemCreate) MISSING(cuMemGetAllocationGranularity) MISSING(cuMemGetInfo) MISSING(cuMemMap)
MISSING(cuMemRelease) MISSING(cuMemSetAccess) MISSING(cuMemUnmap) MISSING(cuStreamAddCallback)
    // clang-format on
