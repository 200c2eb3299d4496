// Regions that each use one resource to the full. Pointers are resident on `device`.
#pragma once

#include "core/index.hpp"

namespace pragmanet::loops {

/// Multiply-adds in registers, on enough threads to fill a GPU. Returns the number of operations. `sink` only
/// keeps the compiler from dropping them.
double spin(int device, Index rounds, float* sink);

/// y += x: two reads and a write for each element, with no hidden read of a line that is only written.
void stream(int device, Index count, const float* x, float* y);

void do_nothing(int device);

}  // namespace pragmanet::loops
