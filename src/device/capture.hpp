#pragma once

#include <cstdint>

namespace pragmanet {

/// For as long as it lives, a profiler that waits to be told collects. Each is told in its own way:
///   nsys, ncu  an NVTX range named "profile"
///   nvprof     the driver's profiler switch, if `on_gpu`
///   perf       the pipes of its --control, if PRAGMANET_PERF_CONTROL names them: "COMMANDS,ANSWERS"
class Capture {
 public:
  explicit Capture(bool on_gpu);
  Capture(const Capture&) = delete;
  ~Capture();

 private:
  bool on_gpu_;
  std::uint64_t range_;
};

}  // namespace pragmanet
