#pragma once

#include <span>

#include "ops/layout/blend.hpp"
#include "ops/layout/interpolation.hpp"

namespace pragmanet {

/// The image at another size.
struct Resize {
  using Method = Interpolation::Method;
  using Align = Interpolation::Align;

  static constexpr std::string_view kName = "resize";
  Shape input;
  std::array<ResizedAxis, 3> axes;  ///< Depth, height and width.
  Interpolation interpolation;
  bool keeps_aspect = false;  ///< The sizes are those of one factor, rounded to the nearest.

  static Resize between(const Shape& from, const Shape& to, const Interpolation& interpolation = {}) {
    return {
        from, {{{from.depth, to.depth}, {from.height, to.height}, {from.width, to.width}}}, interpolation};
  }

  Shape output() const { return {input.channels, axes[1].to, axes[2].to, axes[0].to}; }
  Kernel::Needs needs() const { return Kernel::kReadsNeither; }
  bool operator==(const Resize&) const = default;
  bool keeps_integers() const { return interpolation.is_nearest(); }

  Blend blend() const {
    std::array<std::vector<std::map<Index, double>>, 3> terms;
    for (Index axis = 0; axis < 3; ++axis) {
      for (Index pixel = 0; pixel < axes[axis].to; ++pixel)
        terms[axis].push_back(interpolation.terms(axes[axis], pixel));
    }
    Blend blend{input.channels, input.pixels()};
    const Shape out = output();
    for (Index i = 0; i < out.pixels(); ++i) {
      for (const auto& [column, across] : terms[2][i % out.width]) {
        for (const auto& [plane, deep] : terms[0][i / out.width / out.height]) {
          for (const auto& [row, down] : terms[1][i / out.width % out.height])
            blend.add_term((plane * input.height + row) * input.width + column, deep * down * across);
        }
      }
      blend.end_run();
    }
    return blend;
  }

  static Resize read(const auto& in) {
    in.allow({"size", "factor", "fit", "method", "align", "round", "region", "antialias", "edge", "slope"});
    in.require(in.has("size") != in.has("factor"), "", "this layer needs a 'size' or a 'factor'");
    Resize op = between(in.only_input(), in.only_input(), read_interpolation(in));
    const std::span own = std::span(op.axes).last(in.dimensions);
    op.keeps_aspect = read_sizes(in, own);
    for (ResizedAxis& axis : own) {  // PyTorch copies an axis that keeps its size, unless the filter is wide.
      if (in.has("factor") && axis.to == axis.from && op.interpolation.method != Method::cubic &&
          !op.interpolation.antialias)
        axis.factor = 1;
    }
    in.require(in.has("region") == (op.interpolation.align == Align::region), "region",
               "'align: region' and 'region' go together");
    if (in.has("region")) {
      const std::vector<double> ends = in.numbers("region", kMean);
      in.require(ends.size() == 2 * own.size() && !in.has("factor"), "region",
                 "a region needs a 'size', a start for each axis, and then an end for each");
      for (std::size_t i = 0; i < own.size(); ++i) own[i].first = ends[i], own[i].last = ends[own.size() + i];
    }
    double terms = 1;
    for (const ResizedAxis& axis : op.axes)
      terms *= axis.to * std::max(std::min(2 * op.interpolation.reach(axis), 1.0 * axis.from), 2.0);
    in.require(terms <= limits::kSample, "", "the limit is 2^27 pixels, and fewer with a wider filter");
    return op;
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    const Resize region{
        {7, 5, 4}, {{{}, {5, 4, 0, -0.2, 0.9}, {4, 6, 0, 1.1, 0.3}}}, {.align = Align::region}};
    return {
        {"nearest", {between({5, 3, 4}, {5, 7, 8}, {Method::floor, Align::start})}, 3, kQuick},
        {"linear", {between({20, 3, 4}, {20, 6, 9})}, 3, kQuick},
        {"a volume, by its corners",
         {between({2, 5, 4, 3}, {2, 3, 7, 5}, {Method::linear, Align::corners})},
         2},
        {"cubic, with antialiasing",
         {between({19, 11, 4}, {19, 3, 7}, {Method::cubic, Align::edges, true})},
         2},
        {"a region that reaches outside", {region}, 2},
    };
  }

 private:
  static Interpolation read_interpolation(const auto& in) {
    constexpr Bounds<double> kSlope{-1, 0, "a number from -1 to 0"};
    const Method nearest = in.choice("round", numbered<Method>(Interpolation::kRoundings), Method::floor);
    Interpolation how{
        in.choice("method",
                  std::map<std::string, Method>{
                      {"nearest", nearest}, {"linear", Method::linear}, {"cubic", Method::cubic}},
                  nearest)};
    how.align = in.choice("align", numbered<Align>(Interpolation::kAligns),
                          in.has("region")   ? Align::region
                          : how.is_nearest() ? Align::start
                                             : Align::edges);
    how.antialias = in.flag("antialias", false);
    in.require(!how.antialias || !how.is_nearest(), "antialias", "only linear and cubic can antialias");
    how.repeats_edge = in.flag("edge", !how.antialias, "skip", "repeat");
    how.slope = in.number("slope", kSlope, how.antialias ? -0.5 : -0.75);
    return how;
  }

  /// Returns whether they keep the aspect.
  static bool read_sizes(const auto& in, std::span<ResizedAxis> axes) {
    enum class Fit : std::uint8_t { stretch, inside, outside };
    const Fit fit = in.choice("fit", numbered<Fit>(std::array{"stretch", "inside", "outside"}), Fit::stretch);
    in.require(fit == Fit::stretch || in.has("size"), "fit", "'fit' needs a 'size'");
    std::vector<double> factors = in.has("factor") ? in.numbers("factor", kDeviation) : std::vector{0.0};
    if (factors.size() == 1) factors.resize(axes.size(), factors.front());
    in.require(factors.size() == axes.size(), "factor", "'factor' needs one number, or one for each axis");
    std::vector<double> ratios;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      axes[i].factor = factors[i];
      axes[i].to = in.has("size") ? in.per_axis("size", kExtent, {})[i]
                                  : static_cast<Index>(axes[i].from * factors[i] + 1e-4);
      ratios.push_back(1.0 * axes[i].to / axes[i].from);
    }
    for (ResizedAxis& axis : axes) {
      if (fit != Fit::stretch) {
        axis.factor = fit == Fit::inside ? std::ranges::min(ratios) : std::ranges::max(ratios);
        axis.to = std::llround(axis.from * axis.factor);
      }
      in.require(axis.to >= 1 && axis.to <= limits::kExtent, "factor", "a side would have {} pixels",
                 axis.to);
    }
    return fit != Fit::stretch;
  }
};

template <class T>
class loops::LoopsKernel<T, Resize> final : public BlendKernel<T, Resize> {
 public:
  using BlendKernel<T, Resize>::BlendKernel;
};

}  // namespace pragmanet
