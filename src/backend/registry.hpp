// The back ends of this program, by name.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "device/device.hpp"

namespace pragmanet {

std::vector<std::string> backend_names();
std::string default_backend();

/// Null if the back end has no kernels for this device. One that lacks the precision computes in fp32.
std::shared_ptr<Backend> make_backend(const std::string& name, const Device& device,
                                      const BackendOptions& options = {});

/// The back end in every form that it can take on the device at this precision: one for each tile, say.
std::vector<std::shared_ptr<Backend>> make_every_form(const std::string& name, const Device& device,
                                                      Precision precision);

/// The same kernels, for tensors that live on the host. Round a forward pass, a layer's backward passes or an
/// update, it allocates each operand on the device, copies in what is read, copies out what is written, and
/// frees it. It does so even if the device is the host, so that the bytes can be counted anywhere.
std::shared_ptr<Backend> map_per_kernel(std::shared_ptr<Backend> backend, const Device& device);

}  // namespace pragmanet
