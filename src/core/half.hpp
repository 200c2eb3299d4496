#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace pragmanet {

/// IEEE's 16-bit float, which C++20 lacks. A NaN becomes infinity.
inline float from_half(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
  const float size = exponent == 31  ? std::numeric_limits<float>::infinity()
                     : exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                                     : std::ldexp(static_cast<float>(1024 + fraction), exponent - 25);
  return bits >> 15 ? -size : size;
}

}  // namespace pragmanet
