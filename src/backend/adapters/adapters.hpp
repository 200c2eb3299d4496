// Kernels that move another kernel's tensors to where, or to the type in which, it needs them.
#pragma once

#include <memory>
#include <span>

#include "backend/backend.hpp"
#include "device/device.hpp"

namespace pragmanet {

/// The same kernels, for tensors that live on the host. Round a forward pass, a layer's backward passes or an
/// update, it allocates each operand on the device, copies in what is read, copies out what is written, and
/// frees it. It does so even if the device is the host, so that the bytes can be counted anywhere.
std::shared_ptr<Backend> map_per_kernel(std::shared_ptr<Backend> backend, const Device& device);

/// The back end's kernel for `request`, for inputs whose types are `given` and which lie on the device
/// `home`. Those of another type than the request's are converted, and so are their gradients. Null if the
/// back end declines.
std::unique_ptr<Kernel> plan_converting(Backend& backend, std::span<const Operation> run,
                                        const Request& request, std::span<const Scalar> given, int home);

}  // namespace pragmanet
