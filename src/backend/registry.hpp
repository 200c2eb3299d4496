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

}  // namespace pragmanet
