// The functions that the CUDA driver supplies to kernels: vprintf, malloc, free and __assertfail.
#pragma once

#include <string>

#include "ptx/warp.hpp"

namespace gpusim {

// Carries out the call instruction `in` for one lane.
void call_builtin(Warp& warp, const Instruction& in, int lane, const std::string& name);

}  // namespace gpusim
