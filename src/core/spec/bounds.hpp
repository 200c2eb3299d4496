// The numbers that a setting accepts, shared by the command line and model files.
#pragma once

#include <limits>
#include <optional>
#include <string_view>

#include "core/limits.hpp"
#include "core/text.hpp"

namespace pragmanet {

template <class T>
struct Bounds {
  T least;
  T most;
  const char* expected;  ///< Completes "must be ...".

  std::optional<T> parse(std::string_view text) const {
    const std::optional<T> value = parse_number<T>(text);
    return value && *value >= least && *value <= most ? value : std::nullopt;
  }
};

inline constexpr double kLargestFloat = std::numeric_limits<float>::max();

inline constexpr Bounds<Index> kCount{1, Index{1} << 50, "a whole number from 1 to 2^50"};
inline constexpr Bounds<Index> kCountFromZero{0, kCount.most, "a whole number from 0 to 2^50"};
inline constexpr Bounds<Index> kExtent{1, limits::kExtent, "a whole number from 1 to 1048576"};
inline constexpr Bounds<Index> kPadding{0, limits::kExtent, "a whole number from 0 to 1048576"};
inline constexpr Bounds<Index> kLabelOffset{0, 255, "a whole number from 0 to 255"};
inline constexpr Bounds<std::uint64_t> kSeed{0, std::numeric_limits<std::uint64_t>::max(),
                                             "a whole number from 0 to 2^64 - 1"};
inline constexpr Bounds<Index> kEpoch{0, 1'000'000'000, "a whole number from 0 to 1000000000"};
inline constexpr Bounds<Index> kEpochCount{1, kEpoch.most, "a whole number from 1 to 1000000000"};
inline constexpr Bounds<double> kNonNegative{0, kLargestFloat, "a number of at least 0, such as 0.01"};
inline constexpr Bounds<double> kPositive{1e-30, kLargestFloat, "a number above 0"};
inline constexpr Bounds<double> kBelowOne{0, 0.999999, "a number of at least 0 and below 1"};
inline constexpr Bounds<double> kMomentum{0, 1, "a number from 0 to 1, such as 0.9"};
inline constexpr Bounds<double> kRate{0, 0.999, "a number from 0 to 0.999"};
inline constexpr Bounds<double> kFloat{-kLargestFloat, kLargestFloat, "a number that a float can hold"};
inline constexpr Bounds<double> kMean{-1e6, 1e6, "a number, such as 0.5"};
inline constexpr Bounds<double> kDeviation{1e-6, 1e6, "a number above 0, such as 0.25"};
inline constexpr Bounds<double> kDivisor{1e-30, 1e30, "a number above 0, such as 255"};

}  // namespace pragmanet
