// The back ends of this program, by name.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "device/device.hpp"

namespace pragmanet {

std::vector<std::string> backend_names();

/// Null if the back end has no kernels for this device.
std::shared_ptr<Backend> make_backend(const std::string& name, const Device& device);

/// The back end in every form that the device can run: `tuned` on a CPU has one for each tile.
std::vector<std::shared_ptr<Backend>> make_every_form(const std::string& name, const Device& device);

}  // namespace pragmanet
