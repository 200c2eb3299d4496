#pragma once

#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "cluster/link.hpp"
#include "core/index.hpp"
#include "device/device.hpp"

namespace pragmanet {

/// Where and how a model runs.
struct Execution {
  std::vector<Device> devices{host_device()};  ///< One for each replica.
  std::string backend = "tuned";
  BackendOptions options;
  bool fuse = true;
  bool timers = true;
  bool inference = false;               ///< A step is only the forward pass, as in a test.
  bool traced = false;                  ///< Rank 0 wants the other ranks' spans.
  std::shared_ptr<cluster::Link> link;  ///< For training with other ranks.
  std::vector<std::string> labels;      ///< Of the devices of all ranks, if there are others.

  bool on_gpu() const { return devices.front().kind == Device::Kind::gpu; }
  TileChoices tiles() const { return options.tuning ? options.tuning->used : TileChoices{}; }

  /// Where a replica's tensors live.
  const Device& home(Index replica) const {
    return options.map_per_kernel ? host_device() : devices[replica];
  }
};

/// The most samples that a replica, or all together, will be given at once; 0 where it will be given none.
struct Workload {
  Index training = 0;
  Index inference = 0;
  Index data_bytes = 0;  ///< Of the data that will lie on each device.
};

}  // namespace pragmanet
