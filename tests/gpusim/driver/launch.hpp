// Runs a kernel's teams.
#pragma once

#include <array>
#include <vector>

#include "ptx/program.hpp"

namespace gpusim {

struct Launch {
  Function& kernel;
  std::array<uint32_t, 3> grid, block;
  uint32_t dynamic_shared_bytes;
  std::vector<std::byte> arguments;

  uint64_t teams() const { return uint64_t{grid[0]} * grid[1] * grid[2]; }
  uint64_t threads() const { return uint64_t{block[0]} * block[1] * block[2]; }
};

// Ends the process if the card would refuse it.
void check_shape(const Launch& launch);

// Returns when the kernel has finished. The lock must be held.
void run(const Launch& launch);

}  // namespace gpusim
