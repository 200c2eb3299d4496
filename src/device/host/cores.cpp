#include "device/host/cores.hpp"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <optional>

#include "device/device.hpp"

namespace pragmanet {
namespace {

std::vector<Processors> own_cores;  // Empty unless the threads are ours to place.
std::optional<CoreGroup> whole_host;
thread_local const CoreGroup* entered_group = nullptr;

bool is_bound_by_user() {
  return std::ranges::any_of(std::array{"OMP_PROC_BIND", "OMP_PLACES", "KMP_AFFINITY", "GOMP_CPU_AFFINITY"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

std::vector<Processors> cores_of(const Processors& allowed, const Path& folder) {
  std::map<std::pair<int, int>, Processors> by_node_and_first;
  for (const int processor : allowed) {
    const Path own = folder / ("cpu" + std::to_string(processor));
    int node = 0, first = processor;
    std::ifstream(own / "topology/thread_siblings_list") >> first;
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(own, absent))
      std::sscanf(entry.path().filename().c_str(), "node%d", &node);
    by_node_and_first[{node, first}].push_back(processor);
  }
  std::vector<Processors> cores(by_node_and_first.size());
  std::ranges::transform(by_node_and_first, cores.begin(), [](const auto& core) { return core.second; });
  return cores;
}

CoreGroup::CoreGroup(const std::vector<Processors>& cores, int threads, Index which, Index count)
    : threads_(static_cast<int>(threads / count)) {
  const Range own = count <= std::ssize(cores) ? Range{0, std::ssize(cores)}.part(which, count)
                                               : Range{0, std::ssize(cores)};
  for (Index i = own.begin; i < own.end; ++i) all_.insert(all_.end(), cores[i].begin(), cores[i].end());
  if (threads_ == own.size()) {
    seats_.assign(cores.begin() + own.begin, cores.begin() + own.end);
  } else if (threads_ == std::ssize(all_)) {
    for (const int processor : all_) seats_.push_back({processor});
  }
}

void CoreGroup::take_charge() {
  cpu_set_t mask;
  if (is_bound_by_user() || sched_getaffinity(0, sizeof mask, &mask) != 0) return;
  Processors allowed;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &mask)) allowed.push_back(processor);
  }
  own_cores = cores_of(allowed, "/sys/devices/system/cpu");
  whole_host.emplace(own_cores, host_threads(), 0, 1);
}

std::vector<CoreGroup> CoreGroup::for_replicas(Index count) {
  // OpenMP would bind every group's threads to the same places.
  const bool at_once = count > 1 && count <= host_threads() && omp_get_proc_bind() == omp_proc_bind_false;
  std::vector<CoreGroup> groups;
  for (Index which = 0; at_once && which < count; ++which)
    groups.emplace_back(own_cores, host_threads(), which, count);
  return groups;
}

const CoreGroup* CoreGroup::current() {
  return entered_group ? entered_group : whole_host ? &*whole_host : nullptr;
}

const CoreGroup* CoreGroup::entered() { return entered_group; }

CoreGroup::Inside::Inside(const CoreGroup& group) {
  entered_group = &group;
  group.seat(0);
}

CoreGroup::Inside::~Inside() {
  entered_group = nullptr;
  if (whole_host) whole_host->seat(0);
}

const Processors& CoreGroup::place_of(int thread) const {
  return thread > 0 && thread < std::ssize(seats_) ? seats_[thread] : all_;
}

void CoreGroup::seat(int thread) const {
  thread_local std::pair<int, int> last{-1, -1};  // The ends of a place tell it from the others.
  const Processors& place = place_of(thread);
  if (place.empty() || last == std::pair{place.front(), place.back()}) return;
  last = {place.front(), place.back()};
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int processor : place) CPU_SET(processor, &mask);
  sched_setaffinity(0, sizeof mask, &mask);
}

}  // namespace pragmanet
