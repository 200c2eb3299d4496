// Settings from the environment, and the way every failure is reported.
#pragma once

#include <cstdint>
#include <string>

namespace gpusim {

constexpr int kMaxDevices = 16;
constexpr int kWarpSize = 32;
constexpr unsigned kMaxThreadsPerTeam = 1024;
constexpr uint32_t kMaxSharedBytes = 48 << 10;  // unless a kernel opts in to more
constexpr uint64_t kDeviceBytes = uint64_t{80} << 30;
constexpr int kFailureStatus = 70;

struct Settings {
  int devices = 1;
  int sm = 90;
  bool stats = false;
  bool profiled = false;  // they count only between cuProfilerStart and cuProfilerStop
  std::string ptx_file;
  std::string launch_marker;  // a file to create at the first launch
};

const Settings& settings();

// From the table of compute capabilities in NVIDIA's programming guide, and the cards' data sheets.
struct Card {
  int sm, multiprocessors, megahertz, cache_mib, shared_kib, team_shared_kib;
};

const Card& simulated_card();

constexpr uint64_t align_up(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

// Demangled. A kernel becomes the function that holds its `target` region, and the line: "gemm_nt:226".
std::string readable_name(const std::string& symbol);

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);

// Prints the message and ends the process, so that no caller can swallow the error.
[[noreturn]] void fail(const std::string& message);

}  // namespace gpusim
