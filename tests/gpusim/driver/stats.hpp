// The figures that --stats prints when the program ends.
#pragma once

#include <cstdint>
#include <string>

#include "ptx/program.hpp"

namespace gpusim {

struct Counts {
  uint64_t lane_instructions = 0, mmas = 0;
  uint64_t global_bytes = 0, sectors = 0;
  uint64_t new_sectors = 0;  // read, or written, for the first time in the launch
  uint64_t shared_cycles = 0, ideal_shared_cycles = 0;

  // Each takes one instruction of one warp, in which every lane touches `bytes` aligned bytes.
  void add_global(const uint64_t* addresses, Mask lanes, uint32_t bytes, bool writes);
  void add_shared(const uint64_t* addresses, Mask lanes, uint32_t bytes);
  Counts& operator+=(const Counts& other);
};

enum class Transfer : uint8_t { kAllocation, kToDevice, kToHost, kAmongDevices };
enum class HostCall : uint8_t { kWait, kKernelLaunch, kGraphLaunch };

bool is_counting();
void set_profiling(bool on);

void count_launch(const std::string& kernel, const Counts& counts, double seconds);
void count_transfer(Transfer kind, uint64_t bytes);
void count_call(HostCall kind);

}  // namespace gpusim
