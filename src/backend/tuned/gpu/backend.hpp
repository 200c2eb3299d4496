// `tuned` on an offload device. A program whose compiler can't build the tiles links absent.cpp instead.
#pragma once

#include <memory>
#include <optional>

#include "backend/backend.hpp"
#include "device/device.hpp"

namespace pragmanet::gpu {

/// Null if the tiles weren't built. With `tile_shape`, it plans only matrix products, all with that tile, and
/// is null if the device can't run it.
std::shared_ptr<Backend> make_backend(const Device& device, const BackendOptions& options,
                                      std::optional<int> tile_shape = {});

/// Does nothing but multiply on a GPU's tensor cores, and returns the number of operations: 0 without the
/// tiles.
double spin_tensor_cores(const Device& device, Precision precision, Index rounds, float* sink);

}  // namespace pragmanet::gpu
