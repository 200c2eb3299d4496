// The OpenMP devices that this program can use.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pragmanet {

struct Device {
  enum class Kind : std::uint8_t {
    host,
    offload_cpu,  ///< An offload device that is really the host's processor. Its times are host times.
    gpu,
  };

  int id = 0;  ///< For the `device` clause.
  Kind kind = Kind::host;
  std::string name;

  bool is_host() const { return kind == Kind::host; }

  /// "host (AMD EPYC)", "GPU 0 (NVIDIA H100)".
  std::string label() const;
};

enum class Placement : std::uint8_t { automatic, cpu, gpu };

const Device& host_device();

/// Call before anything asks OpenMP, whose runtime aborts on some values of its variables. One that is empty,
/// as a scheduler's unset variable leaves it, is removed; one that is malformed is refused by name.
void vet_openmp_variables();

/// Those of the caller's group of cores, if it is inside one.
int host_threads();

/// In place of OpenMP's default, before any kernel is planned.
void set_host_threads(int threads);

/// The offload devices on which a region has been seen to run.
const std::vector<Device>& offload_devices();

/// Why `offload_devices` holds no GPU, and what to do about it.
std::string why_no_gpu();

/// A device for each of `count` replicas. The host can hold any number; an offload device holds one. The
/// ranks on a host take the devices that they see in turn, and start again if those run out.
std::vector<Device> choose_devices(Placement placement, int count, int local_rank = 0);

}  // namespace pragmanet
