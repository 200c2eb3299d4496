#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/tuned/cpu/bf16.hpp"

namespace pragmanet::cpu {

/// `tuned` on the host. With a unit, its precision is bf16.
std::shared_ptr<Backend> make_backend(const Tiles& tiles, const Bf16Unit* unit = nullptr);

/// Runs the `spin` of some tiles or of a unit on all threads. Returns the number of operations.
double spin(double (*tile)(Index), Index rounds);

}  // namespace pragmanet::cpu
