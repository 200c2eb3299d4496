// Floats of 16 bits.
#pragma once

#include <bit>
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

/// The upper half of a float.
struct Bf16 {
  Bf16() = default;

  /// To the nearest, and a tie to even. A NaN stays one.
  constexpr explicit Bf16(float x) {
    const auto all = std::bit_cast<std::uint32_t>(x);
    bits = static_cast<std::uint16_t>((x != x ? all | 0x400000 : all + 0x7fff + (all >> 16 & 1)) >> 16);
  }

  constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

}  // namespace pragmanet
