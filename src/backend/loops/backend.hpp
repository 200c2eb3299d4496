#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "device/device.hpp"

namespace pragmanet::loops {

/// The back end that takes every operation on every device, one at a time. With T = double it is the
/// oracle of `check`.
template <class T>
std::shared_ptr<Backend> make_backend(const Device& device);

}  // namespace pragmanet::loops
