#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/tuned/cpu/tiles.hpp"

namespace pragmanet::cpu {

/// `tuned` on the host.
std::shared_ptr<Backend> make_backend(const Tiles& tiles);

/// GFLOP/s of a bare loop of multiply-adds on all threads: the best of several runs, 0.1 s in all.
double measure_fma_peak(const Tiles& tiles);

}  // namespace pragmanet::cpu
