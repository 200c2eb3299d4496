#pragma once

#include <algorithm>
#include <vector>

namespace pragmanet {

/// A median, and half the distance between the quartiles. One stray sample moves neither.
struct Estimate {
  double median = 0;
  double spread = 0;

  double relative_spread() const { return median > 0 ? spread / median : 0; }
};

/// Interpolates between samples, of which there must be some.
template <class T>
Estimate estimate(std::vector<T> samples) {
  std::ranges::sort(samples);
  const auto quantile = [&](double share) {
    const double place = share * static_cast<double>(samples.size() - 1);
    const auto below = static_cast<std::size_t>(place);
    const double low = samples[below], high = samples[std::min(below + 1, samples.size() - 1)];
    return low + (place - static_cast<double>(below)) * (high - low);
  };
  return {quantile(0.5), (quantile(0.75) - quantile(0.25)) / 2};
}

}  // namespace pragmanet
