// Resizing along one axis.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>

#include "core/index.hpp"

namespace pragmanet {

struct ResizedAxis {
  Index from = 1, to = 1;
  double factor = 0;           ///< At 0, the ratio of the sizes.
  double first = 0, last = 1;  ///< Of a region, as shares of the way from the first pixel to the last.

  bool operator==(const ResizedAxis&) const = default;
  double unscaled(double place) const { return factor > 0 ? place / factor : place * from / to; }
};

struct Interpolation {
  /// The first four take the nearest pixel, and differ in how they round.
  enum class Method : std::uint8_t { floor, ceil, half_down, half_up, linear, cubic };
  /// What the two grids share: their outer edges, corner pixels, first pixel or middle. With
  /// `edges_or_start`, a lone pixel is the first. With `region`, the corner pixels are the region's.
  enum class Align : std::uint8_t { edges, corners, start, middle, edges_or_start, region };

  // In those orders: a model file's words, and ONNX's.
  static constexpr std::array kRoundings{"floor", "ceil", "half_down", "half_up"};
  static constexpr std::array kOnnxRoundings{"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"};
  static constexpr std::array kAligns{"edges", "corners", "start", "middle", "edges_or_start", "region"};
  static constexpr std::array kOnnxAligns{"half_pixel",           "align_corners",      "asymmetric",
                                          "half_pixel_symmetric", "pytorch_half_pixel", "tf_crop_and_resize"};

  Method method = Method::linear;
  Align align = Align::edges;
  bool antialias = false;    ///< The filter widens as much as the axis shrinks.
  bool repeats_edge = true;  ///< Otherwise the pixels inside share the weight of those beyond.
  double slope = -0.75;      ///< Of the cubic filter, one pixel from its middle.

  bool operator==(const Interpolation&) const = default;
  bool is_nearest() const { return method < Method::linear; }

  /// How far from a place the filter ends.
  double reach(const ResizedAxis& axis) const { return (method == Method::cubic ? 2 : 1) * widening(axis); }

  /// The pixels that make up this one, and their weights. One outside the input, in a region, has none.
  std::map<Index, double> terms(const ResizedAxis& axis, Index pixel) const {
    const double at = place(axis, pixel);
    const auto inside = [&](double i) { return static_cast<Index>(std::clamp(i, 0.0, axis.from - 1.0)); };
    if (align == Align::region && (at < -kRounding || at > axis.from - 1 + kRounding)) return {};
    if (is_nearest()) return {{inside(rounded(axis.factor > 0 ? snapped(at) : at)), 1}};
    std::map<Index, double> terms;
    double sum = 0;
    for (auto i = static_cast<Index>(std::ceil(at - reach(axis))); i <= at + reach(axis); ++i) {
      const double weight = filter(std::abs(i - at) / widening(axis));
      if (weight != 0 && (repeats_edge || inside(i) == i)) terms[inside(i)] += weight, sum += weight;
    }
    for (auto& term : terms) term.second /= sum;
    return terms;
  }

 private:
  static constexpr double kRounding = 1e-9;

  double widening(const ResizedAxis& axis) const { return antialias ? std::max(axis.unscaled(1), 1.0) : 1; }

  /// In the input.
  double place(const ResizedAxis& axis, Index pixel) const {
    const Index span = axis.from - 1, steps = std::max<Index>(axis.to - 1, 1);
    const double by_edges = axis.unscaled(pixel + 0.5) - 0.5;
    switch (align) {
      case Align::edges: return by_edges;
      case Align::corners: return 1.0 * pixel * span / steps;
      case Align::start: return axis.unscaled(pixel);
      case Align::middle: return by_edges + (axis.from - axis.unscaled(axis.to)) / 2;
      case Align::edges_or_start: return axis.to > 1 ? by_edges : 0;
      case Align::region: break;
    }
    return axis.first * span + (axis.to > 1 ? pixel : 0.5) * (axis.last - axis.first) * span / steps;
  }

  /// A factor such as 0.8 has been rounded, which must not push a place off a pixel, or off the middle of
  /// two.
  static double snapped(double at) {
    const double near = std::round(2 * at) / 2;
    return std::abs(at - near) <= (std::abs(at) + 1) * std::numeric_limits<float>::epsilon() ? near : at;
  }

  double rounded(double at) const {
    if (method == Method::half_down) return std::ceil(at - 0.5);
    return method == Method::ceil ? std::ceil(at) : std::floor(method == Method::half_up ? at + 0.5 : at);
  }

  /// A triangle, or Keys's cubic.
  double filter(double x) const {
    if (method == Method::linear) return std::max(1 - x, 0.0);
    if (x < 1) return ((slope + 2) * x - (slope + 3)) * x * x + 1;
    return x < 2 ? slope * (x - 1) * (x - 2) * (x - 2) : 0;
  }
};

}  // namespace pragmanet
