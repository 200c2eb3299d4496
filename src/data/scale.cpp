#include "data/scale.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/random.hpp"
#include "core/text.hpp"

namespace pragmanet {
namespace {

constexpr double kSlack = 1.25;      // Filters overshoot, so a level may lie this far above white.
constexpr double kLeastLevel = 16;   // Prepared numbers stay below this, and levels of brightness pass it.
constexpr double kFillValue = 1e19;  // Grids mark missing data with 1e20, or with the largest float.

/// What is true of all but a hundredth of the values that aren't zero, so that no stray one counts.
struct Spread {
  explicit Spread(const Samples& samples) {
    std::vector<float> values = some_values(samples);
    if (values.empty()) return;
    const Index count = std::ssize(values), strays = std::min(std::max<Index>(count / 100, 1), count - 1);
    whole = std::ranges::count_if(values, [](float value) { return value != std::floor(value); }) <= strays;
    positive = std::ranges::count_if(values, [](float value) { return value < 0; }) <= strays;
    for (float& value : values) value = std::abs(value);
    std::ranges::nth_element(values, values.begin() + strays, std::greater{});
    level = values[strays];
  }

  /// Of samples and places that are the same in every run.
  static std::vector<float> some_values(const Samples& samples) {
    constexpr Index kSamples = 256, kPlaces = 4096;
    const Index count = std::min(samples.count, kSamples), size = samples.shape.size();
    const Random random(0, Random::Purpose::hold_out);
    const Samples::Reader read = samples.reader();
    std::vector<std::uint8_t> bytes(samples.sample_bytes());
    std::vector<float> targets(samples.target_size), values;
    for (Index n = 0; n < count; ++n) {
      const Range among = Range{0, samples.count}.part(n, count);
      read(among.begin + random.below(among.size(), n), bytes.data(), targets.data());
      for (Index i = 0; i < std::min(size, kPlaces); ++i) {
        const Index place = size <= kPlaces ? i : random.below(size, n * kPlaces + i);
        if (const float value = value_at(bytes.data(), samples.element, place); value != 0)
          values.push_back(value);
      }
    }
    return values;
  }

  bool are_fractions() const { return positive && level > 0 && level <= kSlack; }

  double level = 0;  ///< Their size.
  bool whole = true, positive = true;
};

Scale scale_for(const Spread& spread, bool images) {
  using enum Scale::Kind;
  if (spread.level == 0) return images ? Scale{pixels, 255} : Scale{numbers};
  if (images && spread.level < 1.0 / 256) return {pixels, std::exp2(std::ceil(std::log2(spread.level)))};
  if (spread.are_fractions()) return {pixels, 1};
  const bool large = spread.level > kLeastLevel,
             levels = images ? large || (spread.whole && spread.positive) : large && spread.whole;
  return levels ? Scale{pixels, white_for(spread.level)} : Scale{numbers};
}

/// Whether the samples are plainly in another unit than those that gave the model its scale.
bool is_other_unit(const Scale& model, const Scale& own, const Spread& spread, const Samples& samples) {
  if (model.kind != Scale::Kind::pixels || own.kind != Scale::Kind::pixels) return false;
  if (model.divisor <= 1) return own.divisor >= 255 && own.divisor <= 65535;
  if (samples.white == 255) return model.divisor > 255;
  if (spread.are_fractions()) return !spread.whole;
  return model.divisor == 255 && own.divisor == 65535;
}

}  // namespace

double white_for(double level) {
  double white = 255;
  while (level > kSlack * white) white = 4 * white + 3;
  return white;
}

Scale apply_scale(const Scale& model, const Shape& input, Samples& samples) {
  const bool images = input.height > 1;
  using enum Scale::Kind;
  samples.scale = model.divisor;
  if (model.kind == fixed) return model;
  const Spread spread(samples);
  const Scale own = scale_for(spread, images);
  const std::string source = samples.source.string();
  if (model.kind == by_type) {
    samples.scale = samples.element == Element::uint8 ? 255 : 1;
    if (images && own.divisor >= 255 && samples.scale == 1 && spread.level > 0) {
      notice(
          fmt::format("the weights have no record of their scale, so {} is taken as it is; if they were "
                      "trained on bytes or pictures, give --scale {}",
                      source, own.divisor));
    }
    return model;
  }
  if (spread.level > kFillValue) {
    throw Error(
        "{} has many values near {:.3g}, which look like marks for missing data; replace them, or give "
        "--scale",
        source, spread.level);
  }
  if (model.kind == open || is_other_unit(model, own, spread, samples)) {
    const Scale taken =
        model.kind != open && samples.white == 255 && model.divisor > 1 ? Scale{pixels, 255} : own;
    if (model.kind != open) {
      notice(fmt::format("the model's values run from 0 to {}, and those of {} to {}, so they are converted",
                         model.divisor, source, taken.divisor));
    }
    samples.scale = taken.divisor;
    return taken;
  }
  const bool beyond = model.kind == pixels ? spread.level > 4 * kSlack * model.divisor
                                           : own.divisor >= 255 && spread.level > 0;
  if (images && beyond) {
    throw Error(
        "{} has values up to about {:.4g}, but the model was trained on {}; say what to divide them by with "
        "--scale",
        source, spread.level,
        model.kind == pixels ? fmt::format("values up to {}", model.divisor)
                             : "numbers that took no scaling");
  }
  return model;
}

}  // namespace pragmanet
