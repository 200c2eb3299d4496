#pragma once

#include "backend/tuned/cpu/tiles.hpp"

namespace pragmanet::cpu {

/// Copies `matrix` [rows][columns] to panels [columns / width][rows][width], padding the last with zeros.
/// `width` is a multiple of 4. Runs on one thread.
void pack_panels(const MappedMatrix& matrix, Index rows, Index columns, Index width, float* panels);

}  // namespace pragmanet::cpu
