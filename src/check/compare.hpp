#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "check/chain.hpp"
#include "core/error.hpp"

namespace pragmanet::check {

/// The largest error that rounding in fp32 may cause, as a share of a tensor's largest value.
inline constexpr double kTolerance = 1e-5;

/// Likewise for matrix products. Their operands may be rounded to 11 or 8 bits, and the bound is four such
/// roundings. A convolution by transforms loses one more digit than a direct one.
constexpr double tolerance_for(Precision precision, bool direct) {
  if (precision == Precision::fp32) return direct ? kTolerance : 10 * kTolerance;
  return (precision == Precision::tf32 ? 0x1p-9 : 0x1p-6) * (direct ? 1 : 10);
}

/// bfloat16 holds the integers up to 256. This share of a number allows for storing a larger one, and still
/// holds those below 128 to the exact value.
inline constexpr double kBf16Rounding = 0x1p-7;

/// Returns the largest error, on that scale. Throws at one above `tolerance`, or a NaN that only one side
/// has. An element may be off by a further `own_share` of its own size.
inline double compare(const std::vector<NamedValues>& found, const std::vector<NamedValues>& expected,
                      double tolerance, double own_share = 0) {
  double worst = 0;
  for (std::size_t tensor = 0; tensor < expected.size(); ++tensor) {
    const Values &ours = found[tensor].values, &truth = expected[tensor].values;
    double scale = std::numeric_limits<float>::min();
    for (const double value : truth) scale = std::fmax(scale, std::abs(value));
    for (std::size_t i = 0; i < truth.size(); ++i) {
      if (std::isnan(ours[i]) && std::isnan(truth[i])) continue;
      const double error = std::abs(ours[i] - truth[i]) / scale;
      if (!(error <= tolerance + own_share * std::abs(truth[i]) / scale)) {
        throw Error("element {} of the {} is {:.8g}, and should be {:.8g}", i, expected[tensor].name, ours[i],
                    truth[i]);
      }
      worst = std::max(worst, error);
    }
  }
  return worst;
}

}  // namespace pragmanet::check
