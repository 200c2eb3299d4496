#pragma once

#include "backend/tuned/cpu/tiles.hpp"

namespace pragmanet::cpu {

/// [any number][rows][width]
struct Panels {
  float* data;
  Index width;  ///< A multiple of 4.
  Index rows;
};

/// Copies `matrix` [rows][columns] to the first rows of the panels, padding the last panel's columns with
/// zeros. Runs on one thread.
void pack_panels(const MappedMatrix& matrix, Index rows, Index columns, const Panels& panels);

}  // namespace pragmanet::cpu
