// Questions that OpenMP has no routine for, put to NVIDIA's driver.
#pragma once

#include <memory>
#include <string>

namespace pragmanet::nvidia {

/// "NVIDIA H100, sm_90", or "unnamed" if the driver doesn't know this card.
std::string card_name(int card);

/// 0 without a driver.
int card_count();

/// All are 0 if the driver doesn't know this card.
struct CardSize {
  int architecture;  ///< 90 for sm_90.
  int multiprocessors;
  int shared_bytes;       ///< Of a multiprocessor,
  int team_shared_bytes;  ///< and the most that one team can have.
  int cache_bytes;
};
CardSize card_size(int card);

/// The newest CUDA that the driver runs, such as "12.4"; empty without a driver.
std::string driver_version();

/// Host memory that cards copy to directly, or null if the driver gives none.
std::shared_ptr<void> pinned_memory(int card, std::size_t bytes);

/// For a profiler that was told not to start by itself.
void set_profiling(bool on);

/// The OpenMP runtime has a thread sleep until its kernel ends, and waking can take longer than the kernel.
/// This makes it spin, as CUDA does by default, unless PRAGMANET_GPU_WAIT is "block".
void choose_way_of_waiting(int card);

/// Why a program built for `architectures` ("sm_80,sm_90") can't use every card, and the remedy.
std::string diagnose(const std::string& architectures);

}  // namespace pragmanet::nvidia
