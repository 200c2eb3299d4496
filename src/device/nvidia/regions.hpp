// `target` regions, caught on their way to the OpenMP runtime. A program links regions_llvm.cpp if the
// build's probe could, and otherwise absent.cpp.
#pragma once

#include <cstdint>
#include <span>

namespace pragmanet::nvidia {

/// A region that is about to run.
struct Region {
  const char* kernel;                   ///< Its name in the images. Null if only the runtime can launch it.
  std::span<const void* const> images;  ///< A cubin for each architecture. They last as long as the program.
  std::int64_t device;
  int teams, threads;        ///< 0 where the directive leaves them open.
  std::uint64_t iterations;  ///< Of its distributed loop, if it has one.
  std::span<const std::uint64_t> arguments;
  bool lists_environment;  ///< The arguments include the hidden one that a kernel with an environment has.
};

/// Returns true if it has taken the region, and otherwise the runtime runs it.
using Catcher = bool (*)(const Region&) noexcept;

/// False if this build can't.
bool catch_regions(Catcher catcher);

}  // namespace pragmanet::nvidia
