// Calls into NVIDIA's driver. It is opened at run time, so no build needs it or its header.
#pragma once

#include <memory>

namespace pragmanet::nvidia {

// From the driver API's cuda.h.
inline constexpr int kSuccess = 0, kNoDevice = 100;

/// Null without a driver, or if it is too old to have the function.
void* driver_function(const char* name);

/// Throws an Error that names the function and the driver's reason.
[[noreturn]] void throw_failure(const char* function, int status);

/// The arguments must have the sizes of the function's parameters.
template <class... Args>
int call(void* function, Args... args) {
  return function ? reinterpret_cast<int (*)(Args...)>(function)(args...) : kNoDevice;
}

/// A stream, an event, a graph or the like, which is destroyed with its last copy.
using Handle = std::shared_ptr<void>;

}  // namespace pragmanet::nvidia

/// The function's status. Its name is looked up once.
#define DRIVER_STATUS(function, ...)                                                \
  ::pragmanet::nvidia::call(                                                        \
      [] {                                                                          \
        static void* const found = ::pragmanet::nvidia::driver_function(#function); \
        return found;                                                               \
      }(),                                                                          \
      __VA_ARGS__)

/// Throws unless it succeeds.
#define DRIVER(function, ...)                                    \
  do {                                                           \
    if (const int status = DRIVER_STATUS(function, __VA_ARGS__)) \
      ::pragmanet::nvidia::throw_failure(#function, status);     \
  } while (false)
