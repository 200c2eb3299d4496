// What a device can do at best, measured on the spot by `target` regions.
#pragma once

#include <functional>

#include "backend/precision.hpp"
#include "core/index.hpp"
#include "device/device.hpp"

namespace pragmanet {

struct Ceilings {
  double fma_gflops = 0;
  double tf32_gflops = 0, bf16_gflops = 0;  ///< 0 without such a unit, or without the tiles that use it.
  double memory_gbs = 0;                    ///< Over arrays too large for the caches.
  double launch_us = 0;                     ///< A region that does nothing.

  /// For matrix products at this precision.
  double gflops(Precision precision) const {
    const double tensor = precision == Precision::tf32 ? tf32_gflops : bf16_gflops;
    return precision == Precision::fp32 || tensor == 0 ? fma_gflops : tensor;
  }
};

/// Arithmetic in registers, of a length that takes a few milliseconds.
class Spinner {
 public:
  /// `spin(rounds)` returns the operations that it made.
  explicit Spinner(std::function<double(Index)> spin);

  /// Of one more run.
  double gflops() const;

 private:
  std::function<double(Index)> spin_;
  Index rounds_ = 1;
};

/// Multiply-adds in fp32.
Spinner spinner_for(const Device& device);

/// Each is the best of so many attempts of about 5 ms. It takes up to 1 GB of the device's memory meanwhile.
Ceilings measure_ceilings(const Device& device, int attempts);

}  // namespace pragmanet
