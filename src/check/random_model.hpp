#pragma once

#include <cstdint>

#include "nn/model.hpp"

namespace pragmanet::check {

/// A small graph of any layers, in one to three dimensions, with shapes that fill no tile. The same seed
/// gives the same model.
Model random_model(std::uint64_t seed);

}  // namespace pragmanet::check
