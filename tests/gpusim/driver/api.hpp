// What the files of the CUDA driver API share. They cover what LLVM's OpenMP runtime, PragmaNet and the
// stand-ins in vendor/ call. A mistake ends the process, so that no caller can swallow it.
#pragma once

#include "driver/streams.hpp"
#include "driver/support.hpp"

namespace gpusim {

enum Result : int {  // NOLINT(performance-enum-size): it is CUresult.
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kInvalidDevice = 101,
  kNoContext = 201,
  kNoBinaryForGpu = 209,
  kNotFound = 500,
  kNotReady = 600,
  kLaunchFailed = 719
};

struct Context;

int current_device(const char* call);

/// The null stream is that of this thread's context.
Stream& stream_of(CUstream_st* handle);

template <class T, class Value>
Result answer(T* out, Value value) {
  if (!out) return kInvalidValue;
  *out = value;
  return kSuccess;
}

/// Runs a call that touches streams.
inline Result locked(const char* call, const std::function<void()>& body) {
  if (entry(call, kInvalidValue, body) != kSuccess) fail(text(call, " was misused; see above"));
  return kSuccess;
}

}  // namespace gpusim
