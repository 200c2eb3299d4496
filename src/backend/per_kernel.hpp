// `--map per-kernel`: what a `map` clause on every region would cost.
#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "device/device.hpp"

namespace pragmanet {

/// The same kernels, for tensors that live on the host. Round a forward pass, a layer's backward passes or an
/// update, it allocates each operand on the device, copies in what is read, copies out what is written, and
/// frees it. It does so even if the device is the host, so that the bytes can be counted anywhere.
std::shared_ptr<Backend> map_per_kernel(std::shared_ptr<Backend> backend, const Device& device);

}  // namespace pragmanet
