#pragma once

#include <array>
#include <cmath>
#include <map>

#include "ops/layout/blend.hpp"

namespace pragmanet {

/// The image at another size, from its nearest pixels or by linear interpolation.
struct Resize {
  /// What the two grids share: their outer edges, their corner pixels, or their first pixel.
  enum class Align : std::uint8_t { edges, corners, start };
  enum class Method : std::uint8_t { linear, floor, ceil, round_down, round_up };

  static constexpr std::string_view kName = "resize";
  Shape input, result;
  Method method = Method::linear;
  Align align = Align::edges;
  std::array<double, 3> factors{};  ///< Of depth, height and width. At 0, the ratio of the sizes.

  Shape output() const { return result; }
  Kernel::Needs needs() const { return Kernel::kReadsNeither; }
  bool operator==(const Resize&) const = default;
  bool keeps_integers() const { return method != Method::linear; }

  /// Along one axis: the pixels that make up this one, and their weights.
  std::vector<std::pair<Index, double>> terms(Index pixel, Index from, Index to, double factor) const {
    const auto scaled = [&](double at) { return factor > 0 ? at / factor : at * from / to; };
    const double place =
        std::clamp(align == Align::edges     ? scaled(pixel + 0.5) - 0.5
                   : align == Align::corners ? 1.0 * pixel * (from - 1) / std::max<Index>(to - 1, 1)
                                             : scaled(pixel),
                   0.0, from - 1.0);
    const auto below = static_cast<Index>(place);
    const double beyond = place - below;
    if (method == Method::linear && beyond > 0) return {{below, 1 - beyond}, {below + 1, beyond}};
    const bool up = (method == Method::ceil && beyond > 0) ||
                    (method == Method::round_down && beyond > 0.5) ||
                    (method == Method::round_up && beyond >= 0.5);
    return {{up ? below + 1 : below, 1}};
  }

  Blend blend() const {
    Blend blend{input.channels, input.pixels()};
    for (Index o = 0; o < result.depth; ++o) {
      for (Index p = 0; p < result.height; ++p) {
        const auto deep = terms(o, input.depth, result.depth, factors[0]),
                   down = terms(p, input.height, result.height, factors[1]);
        for (Index q = 0; q < result.width; ++q) {
          for (const auto& [column, across] : terms(q, input.width, result.width, factors[2])) {
            for (const auto& [plane, first] : deep) {
              for (const auto& [row, second] : down)
                blend.add_term((plane * input.height + row) * input.width + column, first * second * across);
            }
          }
          blend.end_run();
        }
      }
    }
    return blend;
  }

  static Resize read(const auto& in) {
    in.allow({"size", "factor", "method", "align", "round"});
    in.require(in.has("size") != in.has("factor"), "", "this layer needs a 'size' or a 'factor'");
    Resize op{in.only_input(), in.only_input()};
    const bool linear = in.flag("method", false, "nearest", "linear");
    const std::map<std::string, Method> roundings{{"floor", Method::floor},
                                                  {"ceil", Method::ceil},
                                                  {"half_down", Method::round_down},
                                                  {"half_up", Method::round_up}};
    op.method = linear ? Method::linear : in.choice("round", roundings, Method::floor);
    op.align = in.choice("align",
                         std::map<std::string, Align>{
                             {"edges", Align::edges}, {"corners", Align::corners}, {"start", Align::start}},
                         linear ? Align::edges : Align::start);
    std::vector<double> factors = in.has("factor") ? in.numbers("factor", kDeviation) : std::vector{0.0};
    if (factors.size() == 1) factors.resize(in.dimensions, factors.front());
    in.require(std::ssize(factors) == in.dimensions, "factor",
               "'factor' needs one number, or one for each axis");
    const std::array sides{&op.result.depth, &op.result.height, &op.result.width};
    for (Index i = 0, axis = 3 - in.dimensions; axis < 3; ++i, ++axis) {
      op.factors[axis] = factors[i];
      *sides[axis] = in.has("size") ? in.per_axis("size", kExtent, {})[i]
                                    : static_cast<Index>(*sides[axis] * factors[i] + 1e-4);
      in.require(*sides[axis] >= 1 && *sides[axis] <= limits::kExtent, "factor",
                 "a side would have {} pixels", *sides[axis]);
    }
    in.require(8 * op.result.volume() / op.result.channels <= limits::kSample, "",
               "the limit is 2^27 pixels");
    return op;
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"nearest", {Resize{{5, 3, 4}, {5, 7, 8}, Method::floor, Align::start}}, 3, kQuick},
        {"linear", {Resize{{19, 3, 4}, {19, 6, 9}}}, 3, kQuick},
        {"a volume, by its corners", {Resize{{2, 5, 4, 3}, {2, 3, 7, 5}, Method::linear, Align::corners}}, 2},
    };
  }
};

template <class T>
class loops::LoopsKernel<T, Resize> final : public BlendKernel<T, Resize> {
 public:
  using BlendKernel<T, Resize>::BlendKernel;
};

}  // namespace pragmanet
