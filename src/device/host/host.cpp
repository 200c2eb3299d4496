#include "device/host/host.hpp"

#include <omp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"

namespace pragmanet {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

/// The value on the first line of the form "key: value".
std::optional<std::string> field(const char* file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(key)) continue;
    const std::size_t start = line.find_first_not_of(": \t", key.size());
    if (start != std::string::npos) return line.substr(start);
  }
  return std::nullopt;
}

double kibibyte_field(const char* file, std::string_view key, double otherwise) {
  const std::optional<std::string> value = field(file, key);
  return value ? std::stod(*value) * 1024 : otherwise;
}

/// The smallest number in a file of that name, from `group` up to the top of its hierarchy.
double tightest_limit(const Path& hierarchy, Path group, const char* name) {
  double tightest = kUnlimited;
  for (;; group = group.parent_path()) {
    if (double limit = 0; std::ifstream(hierarchy / group.relative_path() / name) >> limit) {
      tightest = std::min(tightest, limit);
    }
    if (!group.has_relative_path()) return tightest;
  }
}

double address_space_limit() {
  rlimit limit{};
  const bool limited = getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  return limited ? static_cast<double>(limit.rlim_cur) : kUnlimited;
}

}  // namespace

std::string processor_name() { return field("/proc/cpuinfo", "model name").value_or("unnamed processor"); }

int usable_processors() { return omp_get_num_procs(); }

int installed_processors() { return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)); }

std::string processor_mask() { return field("/proc/self/status", "Cpus_allowed_list").value_or(""); }

int socket_count() {
  std::set<std::string> sockets;
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("physical id")) sockets.insert(line);
  }
  return std::max(static_cast<int>(sockets.size()), 1);
}

Index largest_cache_bytes() {
  return Index{socket_count()} * std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), sysconf(_SC_LEVEL3_CACHE_SIZE));
}

double installed_memory_bytes() { return kibibyte_field("/proc/meminfo", "MemTotal", 0); }

double control_group_memory(const Path& memberships, const Path& mount) {
  double tightest = kUnlimited;
  std::ifstream lines(memberships);
  for (std::string number, controller, group; std::getline(lines, number, ':') &&
                                              std::getline(lines, controller, ':') &&
                                              std::getline(lines, group);) {
    // Version 2 has one hierarchy, which names no controller.
    if (controller.empty()) tightest = std::min(tightest, tightest_limit(mount, group, "memory.max"));
    if (controller == "memory")
      tightest = std::min(tightest, tightest_limit(mount / controller, group, "memory.limit_in_bytes"));
  }
  return tightest;
}

double available_host_memory() {
  return std::min({kibibyte_field("/proc/meminfo", "MemAvailable", kUnlimited),
                   control_group_memory("/proc/self/cgroup", "/sys/fs/cgroup") -
                       kibibyte_field("/proc/self/status", "VmRSS", 0),
                   address_space_limit() - kibibyte_field("/proc/self/status", "VmSize", 0)});
}

void require_host_memory(double bytes, std::string_view purpose) {
  if (bytes < 1e6) return;  // Asking would cost more than taking it.
  const double available = available_host_memory();
  if (bytes > available) {
    throw Error("{} needs {} of memory, but only {} is available", purpose, byte_size(bytes),
                byte_size(available));
  }
}

bool is_first_choice(const char* variable, const std::string& usual, const std::string& other) {
  const char* setting = std::getenv(variable);
  const std::string value = setting && *setting ? setting : usual;
  if (value != usual && value != other)
    throw Error("{} must be {} or {}, not '{}'", variable, usual, other, value);
  return value == usual;
}

}  // namespace pragmanet
