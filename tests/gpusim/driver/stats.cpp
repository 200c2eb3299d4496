#include "driver/stats.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <map>
#include <mutex>
#include <vector>

#include "driver/memory.hpp"
#include "ptx/lanes.hpp"

namespace gpusim {
namespace {

constexpr uint32_t kSectorBytes = 32, kBanks = 32, kBankBytes = 4;

struct KernelTotals {
  uint64_t launches = 0;
  Counts counts;
};

struct Totals {
  std::mutex mutex;
  std::map<std::string, KernelTotals> kernels;
  struct {
    uint64_t calls = 0, bytes = 0;
  } transfers[4];
  uint64_t calls[3] = {};
  double seconds = 0;
};

std::atomic<bool> profiling = false;

Totals& totals() {
  static Totals* const instance = new Totals;
  return *instance;
}

// For each sector of a device's addresses, whether this launch has read it and whether it has written it.
// Only the pages that are touched take memory.
constexpr uint64_t kMarkBytes = kAddressesPerDevice / kSectorBytes / 4;

uint8_t* marks() {
  static void* const all =
      mmap(nullptr, kMarkBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (all == MAP_FAILED) fail("cannot reserve addresses for --stats; is `ulimit -v` set?");
  return static_cast<uint8_t*>(all);
}

bool is_first_touch(uint64_t sector, bool writes) {
  const uint8_t bit = 1 << (2 * (sector % 4) + writes);
  const std::atomic_ref byte(marks()[sector / 4 % kMarkBytes]);
  return !(byte.load(std::memory_order_relaxed) & bit) && !(byte.fetch_or(bit) & bit);
}

// Writes the different values of address / unit in rising order, and returns how many there are.
int distinct(const uint64_t* addresses, Mask lanes, uint32_t unit, uint64_t* out) {
  uint64_t* end = out;
  for (int lane : Lanes(lanes)) *end++ = addresses[lane] >> std::countr_zero(unit);
  if (!std::is_sorted(out, end)) std::sort(out, end);
  return std::unique(out, end) - out;
}

std::string ratio(const char* pattern, double above, double below) {
  return below ? format(pattern, above / below) : "-";
}

[[gnu::destructor]] void print_totals() {
  Totals& all = totals();
  const std::lock_guard lock(all.mutex);
  if (all.kernels.empty()) return;
  std::vector<std::pair<std::string, KernelTotals>> rows(all.kernels.begin(), all.kernels.end());
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto& row) { return row.second.counts.lane_instructions; });

  std::fflush(stdout);
  std::fprintf(stderr, "gpusim: %8s %17s %8s %14s %14s %10s %13s  %s\n", "launches", "lane-instructions",
               "per-mma", "distinct-bytes", "sector-bytes", "sector-use", "shared-cycles", "kernel");
  uint64_t instructions = 0;
  for (const auto& [name, kernel] : rows) {
    const Counts& counts = kernel.counts;
    instructions += counts.lane_instructions;
    std::fprintf(
        stderr, "gpusim: %8lu %17lu %8s %14lu %14lu %10s %13s  %s\n", kernel.launches,
        counts.lane_instructions, ratio("%.1f", counts.lane_instructions, counts.mmas * kWarpSize).c_str(),
        counts.new_sectors * kSectorBytes, counts.sectors * kSectorBytes,
        ratio("%.1f%%", 100.0 * counts.global_bytes, counts.sectors * kSectorBytes).c_str(),
        ratio("%.2f", counts.shared_cycles, counts.ideal_shared_cycles).c_str(), readable_name(name).c_str());
  }
  const char* names[] = {"device allocations", "copies to a device", "copies to the host",
                         "copies among devices"};
  for (int kind = 0; kind < 4; ++kind)
    std::fprintf(stderr, "gpusim: %s: %lu, %lu bytes\n", names[kind], all.transfers[kind].calls,
                 all.transfers[kind].bytes);
  const char* calls[] = {"waits", "kernels launched one by one", "graphs launched"};
  for (int kind = 0; kind < 3; ++kind)
    std::fprintf(stderr, "gpusim: %s: %lu\n", calls[kind], all.calls[kind]);
  std::fprintf(stderr, "gpusim: simulated %lu lane-instructions in %.2f s, which says nothing about a GPU\n",
               instructions, all.seconds);
}

}  // namespace

void Counts::add_global(const uint64_t* addresses, Mask lanes, uint32_t bytes, bool writes) {
  uint64_t values[kWarpSize];
  global_bytes += distinct(addresses, lanes, bytes, values) * uint64_t{bytes};
  const int count = distinct(addresses, lanes, kSectorBytes, values);
  sectors += count;
  for (int i = 0; i < count; ++i) new_sectors += is_first_touch(values[i], writes);
}

// A warp is served 128 bytes' worth of lanes at a time. Lanes that want the same word share a cycle.
void Counts::add_shared(const uint64_t* addresses, Mask lanes, uint32_t bytes) {
  const uint32_t unit = std::max(bytes, kBankBytes), group = kBanks * kBankBytes / unit;
  for (uint32_t first = 0; first < kWarpSize; first += group) {
    uint64_t values[kWarpSize];
    int depth[kBanks] = {};
    const int count = distinct(addresses, lanes & kAllLanes >> (kWarpSize - group) << first, unit, values);
    for (int i = 0; i < count; ++i) ++depth[values[i] & (group - 1)];
    shared_cycles += std::ranges::max(depth);
    ideal_shared_cycles += count > 0;
  }
}

Counts& Counts::operator+=(const Counts& other) {
  lane_instructions += other.lane_instructions;
  global_bytes += other.global_bytes;
  sectors += other.sectors;
  new_sectors += other.new_sectors;
  mmas += other.mmas;
  shared_cycles += other.shared_cycles;
  ideal_shared_cycles += other.ideal_shared_cycles;
  return *this;
}

bool is_counting() { return settings().stats && (!settings().profiled || profiling); }

void set_profiling(bool on) { profiling = on; }

void count_launch(const std::string& kernel, const Counts& counts, double seconds) {
  if (!is_counting()) return;
  const std::lock_guard lock(totals().mutex);
  KernelTotals& row = totals().kernels[kernel];
  ++row.launches;
  row.counts += counts;
  totals().seconds += seconds;
  madvise(marks(), kMarkBytes, MADV_DONTNEED);
}

void count_call(HostCall kind) {
  if (!is_counting()) return;
  const std::lock_guard lock(totals().mutex);
  ++totals().calls[int(kind)];
}

void count_transfer(Transfer kind, uint64_t bytes) {
  if (!is_counting()) return;
  const std::lock_guard lock(totals().mutex);
  ++totals().transfers[int(kind)].calls;
  totals().transfers[int(kind)].bytes += bytes;
}

}  // namespace gpusim
