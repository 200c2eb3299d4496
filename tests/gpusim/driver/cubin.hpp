#pragma once

#include <optional>
#include <string>

namespace gpusim {

// The PTX that an image is, or that a cubin was made from. Empty if the simulated card could not run the
// image: PTX suits later cards, and a cubin only those of its own generation.
std::optional<std::string> ptx_of(const void* image);

}  // namespace gpusim
