#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace pragmanet {

/// How the operands of matrix products are rounded. In bf16, a GPU stores activations so too. Sums and
/// parameters stay fp32.
enum class Precision : std::uint8_t { fp32, tf32, bf16 };

inline constexpr std::array kPrecisions{Precision::fp32, Precision::tf32, Precision::bf16};

constexpr std::string_view name_of(Precision precision) {
  constexpr std::array kNames{"fp32", "tf32", "bf16"};
  return kNames.at(static_cast<std::size_t>(precision));
}

}  // namespace pragmanet
