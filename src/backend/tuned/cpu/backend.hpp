#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/tuned/cpu/tiles.hpp"

namespace pragmanet::cpu {

/// `tuned` on the host.
std::shared_ptr<Backend> make_backend(const Tiles& tiles);

/// Multiply-adds in registers, on all threads. Returns the number of operations.
double spin(const Tiles& tiles, Index rounds);

}  // namespace pragmanet::cpu
