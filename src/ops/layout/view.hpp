#pragma once

#include <span>

#include "ops/layout/blend.hpp"

namespace pragmanet {

/// A copy of the elements that a nest of loops visits in a sample's memory, outermost loop first.
/// Transposing, slicing, shuffling channels and repeating are all such nests.
struct View {
  static constexpr std::string_view kName = "view";
  Shape input, result;
  std::vector<Index> sizes, strides;
  Index offset = 0;
  std::vector<Index> picks;  ///< If there are any, they are what loop number `picked` counts through.
  Index picked = 0;

  Shape output() const { return result; }
  Kernel::Needs needs() const { return Kernel::kReadsNeither; }
  bool operator==(const View&) const = default;
  bool keeps_integers() const { return true; }

  bool is_picked(Index loop) const { return !picks.empty() && loop == picked; }

  Blend blend() const {
    Index loops = std::ssize(sizes) - 1, run = strides.back() == 1 && !is_picked(loops) ? sizes.back() : 1;
    for (const Index step : std::span(strides).first(loops)) run = std::gcd(run, step);
    run = std::gcd(run, std::gcd(offset, input.size()));
    Blend blend{run, input.size() / run};
    for (Index first = 0; first < result.size(); first += run) {
      Index place = offset;
      for (Index loop = loops, rest = first; loop >= 0; rest /= sizes[loop--])
        place += (is_picked(loop) ? picks[rest % sizes[loop]] : rest % sizes[loop]) * strides[loop];
      blend.add_term(place / run);
      blend.end_run();
    }
    return blend;
  }

  static View read(const auto& in) {
    constexpr Bounds<Index> kPlace{0, limits::kSample, "a whole number from 0 to 2^30"},
        kSize{1, limits::kSample, "a whole number from 1 to 2^30"},
        kStride{-limits::kSample, limits::kSample, "a whole number from -2^30 to 2^30"};
    in.allow({"shape", "sizes", "strides", "offset", "picks", "picked"});
    View op{in.only_input(), in.shape("shape"), in.numbers("sizes", kSize), in.numbers("strides", kStride),
            in.number("offset", kPlace, 0)};
    if (in.has("picks")) op.picks = in.numbers("picks", kPlace);
    op.picked = in.number("picked", kPlace, 0);
    const Index loops = std::ssize(op.sizes);
    in.require(std::ssize(op.strides) == loops && loops <= limits::kAxes, "strides",
               "each of up to 32 sizes needs a stride");
    in.require(op.picks.empty() || (op.picked < loops && std::ssize(op.picks) == op.sizes[op.picked]),
               "picks", "the loop that is 'picked' needs as many picks as its size");
    double count = 1, lowest = op.offset, highest = op.offset;
    for (Index loop = 0; loop < loops; ++loop) {
      const double reach =
          1.0 * op.strides[loop] * (op.is_picked(loop) ? std::ranges::max(op.picks) : op.sizes[loop] - 1);
      (reach < 0 ? lowest : highest) += reach;
      count *= op.sizes[loop];
    }
    in.require(count == op.result.volume(), "shape", "the loops visit {} elements, but the shape has {}",
               count, op.result.volume());
    in.require(lowest >= 0 && highest < op.input.size(), "strides",
               "the loops reach outside the input, which is {}", to_string(op.input));
    return op;
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"shuffled channels", {View{{6, 5, 3}, {6, 5, 3}, {15, 3, 2}, {6, 1, 3}}}, 3, kQuick},
        {"every other row of some channels",
         {View{{57, 5, 3}, {19, 3, 3}, {3, 3, 19}, {342, 57, 1}, 19}},
         3,
         kQuick},
        {"repeated, and backwards", {View{{7}, {7, 1, 3}, {3, 7}, {0, -1}, 6}}, 2},
        {"whole vectors, transposed", {View{{8, 3, 5}, {8, 5, 3}, {5, 3, 8}, {8, 40, 1}}}, 2},
        {"picked rows", {View{{3, 1, 5}, {3, 1, 4}, {4, 3}, {3, 1}, 0, {4, 0, 4, 1}}}, 2},
    };
  }
};

template <class T>
class loops::LoopsKernel<T, View> final : public BlendKernel<T, View> {
 public:
  using BlendKernel<T, View>::BlendKernel;
};

}  // namespace pragmanet
