#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

#include "core/index.hpp"

namespace pragmanet {

/// Counter-based random numbers: a value depends on the seed, the stream and the counter, never on who
/// asks or in what order.
class Random {
 public:
  enum class Purpose : std::uint8_t {
    weights,
    shuffle,
    generated_data,
    hold_out,
    check,
    dropout,
    augmentation,
    mixing
  };

  Random(std::uint64_t seed, Purpose purpose, Index stream = 0)
      : key_(mix(mix(mix(seed) + static_cast<std::uint64_t>(purpose)) + stream)) {}

  std::uint64_t bits(Index counter) const { return bits_of(key_, counter); }

  /// For a kernel, which gets only the key.
  static constexpr std::uint64_t bits_of(std::uint64_t key, Index counter) {
    return mix(key + kGoldenRatio * counter);
  }

  /// In [0, bound).
  Index below(Index bound, Index counter) const { return static_cast<Index>(bits(counter) % bound); }

  /// In [-1, 1).
  double uniform(Index counter) const { return static_cast<double>(bits(counter) >> 11) * 0x1p-52 - 1; }

  /// Standard normal, by the Box-Muller transform.
  double normal(Index counter) const {
    const double radius = std::sqrt(-2 * std::log((1 - uniform(2 * counter)) / 2));
    return radius * std::cos(std::numbers::pi * uniform(2 * counter + 1));
  }

  /// From Beta(alpha, alpha), by Joehnk's method, which suits an alpha of up to 4 or so. It takes many
  /// counters.
  double symmetric_beta(double alpha) const {
    for (Index i = 0;; i += 2) {
      const double a = std::pow((1 - uniform(i)) / 2, 1 / alpha),
                   b = std::pow((1 - uniform(i + 1)) / 2, 1 / alpha);
      if (a + b <= 1 && a + b > 0) return a / (a + b);
    }
  }

  /// 0 to count - 1 in a random order.
  std::vector<std::int32_t> permutation(Index count) const {
    std::vector<std::int32_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (Index i = count - 1; i > 0; --i) std::swap(order[i], order[below(i + 1, i)]);
    return order;
  }

 private:
  static constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

  /// SplitMix64's output function (Steele, Lea and Flood, 2014).
  static constexpr std::uint64_t mix(std::uint64_t x) {
    x += kGoldenRatio;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  std::uint64_t key_;
};

}  // namespace pragmanet
