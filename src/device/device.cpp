#include "device/device.hpp"

#include <omp.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

#include "core/error.hpp"
#include "core/spec/bounds.hpp"
#include "core/text.hpp"
#include "device/host/cores.hpp"
#include "device/host/host.hpp"
#include "device/nvidia/driver.hpp"
#include "device/runtime.hpp"

namespace pragmanet {
namespace {

/// OpenMP keeps its own number for each thread, and a program round the library may change that. Ours must
/// stay, since a planned kernel has scratch for only so many.
int& chosen_threads() {
  static int threads = omp_get_max_threads();
  return threads;
}

bool offload_policy_is(std::string_view policy) {
  const char* value = std::getenv("OMP_TARGET_OFFLOAD");
  return value != nullptr && lower_case(value) == policy;
}

std::vector<Device> find_offload_devices() {
  std::vector<Device> devices;
  for (int id = 0; id < runtime::device_count(); ++id) {
    const Device::Kind kind = runtime::probe(id);
    if (kind == Device::Kind::host) continue;
    if (kind == Device::Kind::gpu) nvidia::choose_way_of_waiting(id);
    devices.push_back({id, kind, kind == Device::Kind::gpu ? nvidia::card_name(id) : processor_name()});
  }
  // OpenMP leaves out a card that it has no code for, and its numbers would then not be CUDA's.
  if (!devices.empty() && devices.front().kind == Device::Kind::gpu &&
      nvidia::card_count() > std::ssize(devices)) {
    throw Error("only {} of the {} cards can be used: {}", devices.size(), nvidia::card_count(),
                nvidia::diagnose(runtime::offload_targets()));
  }
  // Replicas take devices from the front, so the user's default device goes first.
  std::rotate(devices.begin(), std::ranges::find(devices, omp_get_default_device(), &Device::id),
              devices.end());
  return devices;
}

}  // namespace

std::string Device::label() const {
  if (kind == Kind::host) return fmt::format("host ({})", name);
  if (kind == Kind::offload_cpu) return fmt::format("host as offload device {} ({})", id, name);
  return fmt::format("GPU {} ({})", id, name);
}

void vet_openmp_variables() {
  constexpr Bounds<Index> kThreads{1, 16384, "a whole number from 1 to 16384"};
  const std::map<std::string, Bounds<Index>> numbers{{"OMP_NUM_THREADS", kThreads},
                                                     {"OMP_THREAD_LIMIT", kCount},
                                                     {"OMP_NUM_TEAMS", kCount},
                                                     {"OMP_TEAMS_THREAD_LIMIT", kCount},
                                                     {"OMP_DEFAULT_DEVICE", kCountFromZero}};
  for (const auto& [name, bounds] : numbers) {
    const char* value = std::getenv(name.c_str());
    if (!value) continue;
    if (trimmed(value).empty()) {
      unsetenv(name.c_str());
      continue;
    }
    // The threads may be a list, with a number for each level of nesting.
    for (const std::string& word : split(value, name == "OMP_NUM_THREADS" ? ',' : '\0')) {
      if (word.find('+') != std::string::npos || !bounds.parse(trimmed(word)))
        throw Error("{} must be {}, not '{}'", name, bounds.expected, value);
    }
  }
  const char* policy = std::getenv("OMP_TARGET_OFFLOAD");
  if (policy && !std::ranges::any_of(std::array{"", "default", "disabled", "mandatory"}, offload_policy_is))
    throw Error("OMP_TARGET_OFFLOAD must be DEFAULT, DISABLED or MANDATORY, not '{}'", policy);
}

const Device& host_device() {
  static const Device host{omp_get_initial_device(), Device::Kind::host, processor_name()};
  return host;
}

int host_threads() {
  return CoreGroup::entered() ? CoreGroup::entered()->threads()
                              : std::min(chosen_threads(), omp_get_thread_limit());
}

void set_host_threads(int threads) {
  chosen_threads() = threads;
  omp_set_num_threads(threads);
  omp_set_teams_thread_limit(threads);
}

const std::vector<Device>& offload_devices() {
  static const std::vector<Device> devices = find_offload_devices();
  return devices;
}

std::string why_no_gpu() {
  const std::string targets = runtime::offload_targets();
  if (targets.empty()) return "this program was built for the host only ('make' builds one for GPUs)";
  if (offload_policy_is("disabled")) return "OMP_TARGET_OFFLOAD=DISABLED turns offloading off";
  if (!offload_devices().empty()) {
    return "this program's offload devices are the host's processor ('make' builds one for GPUs)";
  }
  if (targets.starts_with("sm_")) return nvidia::diagnose(targets);
  return fmt::format("the OpenMP runtime found no device for {}", targets);
}

std::vector<Device> choose_devices(Placement placement, int count, int local_rank) {
  const bool mandatory = offload_policy_is("mandatory");
  if (placement == Placement::cpu) {
    if (mandatory) throw Error("--on cpu contradicts OMP_TARGET_OFFLOAD=MANDATORY; drop one of them");
    return std::vector(count, host_device());
  }
  const std::vector<Device>& found = offload_devices();
  if (placement == Placement::gpu && (found.empty() || found.front().kind != Device::Kind::gpu)) {
    throw Error("--on gpu asks for a GPU, but {}", why_no_gpu());
  }
  if (found.empty()) {
    if (mandatory) throw Error("OMP_TARGET_OFFLOAD=MANDATORY asks for a GPU, but {}", why_no_gpu());
    notice("running on the host: " + why_no_gpu());
    return std::vector(count, host_device());
  }
  if (count > std::ssize(found)) {
    throw Error(
        "{} devices were asked for, but this machine has {}; ask for fewer, or use --on cpu", count,
        counted(std::ssize(found), found.front().kind == Device::Kind::gpu ? "GPU" : "offload device"));
  }
  std::vector<Device> chosen(count);
  for (Index i = 0; i < count; ++i) chosen[i] = found[(Index{local_rank} * count + i) % std::ssize(found)];
  return chosen;
}

}  // namespace pragmanet
