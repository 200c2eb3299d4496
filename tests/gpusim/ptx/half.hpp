// The 16-bit floating-point formats, and TF32.
#pragma once

#include <bit>
#include <cstdint>

namespace gpusim {

// `encode` obeys the host's rounding mode.
struct F16 {
  static float decode(uint16_t bits) { return std::bit_cast<_Float16>(bits); }
  template <class T>
  static uint16_t encode(T value) {
    return value != value ? 0x7fff : std::bit_cast<uint16_t>(_Float16(value));
  }
};

// A float with its lowest kDropped bits rounded away.
template <int kDropped>
struct Shortened {
  static constexpr uint32_t kKept = ~0u << kDropped, kHalfway = 1u << (kDropped - 1);

  static uint32_t add_and_cut(float value, uint32_t bias) {
    return (value != value ? 0x7fffffff : std::bit_cast<uint32_t>(value) + bias) & kKept;
  }
  static uint32_t toward_zero(float value) { return add_and_cut(value, 0); }
  static uint32_t ties_away(float value) { return add_and_cut(value, kHalfway); }
  static uint32_t ties_to_even(float value) {
    return add_and_cut(value, kHalfway - 1 + (std::bit_cast<uint32_t>(value) >> kDropped & 1));
  }
};

using Tf32 = Shortened<13>;

// `encode` rounds to nearest.
struct Bf16 {
  static float decode(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
  static uint16_t encode(float value) { return Shortened<16>::ties_to_even(value) >> 16; }
};

}  // namespace gpusim
