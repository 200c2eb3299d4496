// The OpenMP offload runtime. A program links runtime_offload.cpp or, if it is built for the host alone,
// runtime_host.cpp: Clang cannot link the omp_target_* routines without an offload target.
#pragma once

#include "core/index.hpp"
#include "device/device.hpp"

namespace pragmanet::runtime {

/// What the kernels were compiled for, such as "sm_80,sm_90"; empty for the host alone.
const char* offload_targets();

const char* offload_flags();

int device_count();

/// Runs a region on the device and reports where it really ran.
Device::Kind probe(int device);

inline constexpr Index kEcho = 0x0123'4567'89ab'cdef;

/// A region that sets `answer` to kEcho, but touches nothing unless `first` is kEcho and `last` its negative.
void echo(int device, Index first, Index* answer, Index last);

/// Null if the device has no room.
void* allocate(int device, Index bytes);
void release(int device, void* memory);

/// Complete on return. False on failure.
bool copy(int to_device, void* to, int from_device, const void* from, Index bytes);

}  // namespace pragmanet::runtime
