// NVIDIA's own kernels, as the baseline. Every program but main-cudnn links absent.cpp instead.
#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "device/device.hpp"

namespace pragmanet::cudnn {

bool is_linked();

/// Null unless the device is a GPU.
std::shared_ptr<Backend> make_backend(const Device& device, const BackendOptions& options);

}  // namespace pragmanet::cudnn
