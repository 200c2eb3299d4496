#include "check/cases.hpp"

namespace pragmanet::check {
namespace {

constexpr Activation kRelu = Activation::relu;
constexpr Activation kNone = Activation::none;
constexpr bool kQuick = true;
constexpr bool kSlow = false;
constexpr bool kFirstLayer = true;

std::vector<Operation> pooled(const Conv& conv, const Window& window) {
  return {conv, MaxPool{conv.output(), window}};
}

}  // namespace

std::vector<Case> all_cases() {
  // A Shape is channels, height, width. A Window is size, stride, padding.
  return {
      {"odd sizes", {Conv{{5, 9, 7}, 17, {3, 1, 1}, kRelu}}, 3, kQuick},
      {"stride 2", {Conv{{5, 9, 7}, 17, {3, 2, 1}, kNone}}, 3, kQuick},
      {"first layer, pooled", pooled({{1, 9, 11}, 19, {3, 1, 1}, kRelu}, {2, 2, 1}), 3, kQuick, kFirstLayer},
      {"pooled", pooled({{8, 7, 5}, 20, {3, 1, 1}, kRelu}, {2, 2, 1}), 3, kQuick},
      {"pooled, whole quads", pooled({{3, 6, 5}, 36, {3, 1, 1}, kNone}, {2, 2, 0}), 2, kQuick, kFirstLayer},
      {"long sum of pixels", {Conv{{4, 37, 41}, 4, {2, 1, 0}, kNone}}, 3, kQuick},
      {"one pixel", {Conv{{1, 1, 1}, 1, {1, 1, 0}, kNone}}, 1},
      {"1 x 1 filters", {Conv{{33, 5, 6}, 70, {1, 1, 0}, kRelu}}, 2},
      {"stride beyond the filter", {Conv{{3, 11, 10}, 9, {2, 3, 0}, kRelu}}, 2},
      {"stride beyond the image", {Conv{{4, 2, 3}, 5, {3, 4, 2}, kNone}}, 2},
      {"padding beyond the filter", {Conv{{4, 4, 3}, 8, {2, 1, 3}, kRelu}}, 2},
      {"even filter that leaves a margin", {Conv{{6, 13, 8}, 12, {4, 2, 0}, kRelu}}, 3},
      {"filter as large as the image", {Conv{{7, 5, 5}, 11, {5, 1, 0}, kNone}}, 7},
      {"long filters, many of them", {Conv{{132, 4, 5}, 136, {3, 1, 1}, kRelu}}, 2},
      {"many pixels", {Conv{{8, 23, 19}, 12, {3, 1, 1}, kRelu}}, 9},
      {"first layer in colour", {Conv{{3, 23, 21}, 37, {7, 2, 3}, kRelu}}, 5, kSlow, kFirstLayer},
      {"first layer, no activation", {Conv{{4, 9, 6}, 70, {3, 1, 0}, kNone}}, 3, kSlow, kFirstLayer},
      {"first layer, many pixels", pooled({{1, 28, 28}, 32, {3, 1, 1}, kRelu}, {2, 2, 1}), 13, kSlow,
       kFirstLayer},
      {"first layer, many channels", pooled({{9, 8, 8}, 10, {3, 1, 1}, kRelu}, {2, 2, 0}), 3, kSlow,
       kFirstLayer},
      {"pooled, whole vectors", pooled({{32, 15, 15}, 64, {3, 1, 1}, kRelu}, {2, 2, 1}), 3},
      {"pooled, many images", pooled({{9, 4, 6}, 7, {3, 1, 0}, kRelu}, {2, 2, 0}), 67},
      {"pooled, large image", pooled({{11, 41, 37}, 5, {3, 2, 1}, kNone}, {3, 2, 1}), 2},
      {"pooled, long rows", pooled({{75, 7, 6}, 67, {3, 1, 1}, kRelu}, {3, 3, 0}), 2},
      {"pooled, yet dense", pooled({{12, 6, 7}, 9, {3, 1, 1}, kNone}, {1, 1, 0}), 3},

      {"padded", {MaxPool{{19, 7, 9}, {2, 2, 1}}}, 3, kQuick},
      {"overlapping", {MaxPool{{12, 9, 8}, {3, 2, 1}}}, 2, kQuick},
      {"leaves a margin", {MaxPool{{33, 7, 5}, {2, 2, 0}}}, 3},
      {"gaps between windows", {MaxPool{{8, 10, 11}, {2, 3, 0}}}, 2},
      {"stride 1", {MaxPool{{1, 6, 7}, {3, 1, 2}}}, 2},
      {"whole vectors", {MaxPool{{32, 28, 28}, {2, 2, 1}}}, 5},
      {"large window", {MaxPool{{4, 17, 16}, {16, 1, 0}}}, 2},
      {"window of over 256", {MaxPool{{3, 18, 17}, {17, 1, 0}}}, 2},

      {"odd sizes", {Dense{{3, 5, 7}, 19, kRelu}}, 7, kQuick},
      {"no activation", {Dense{{84}, 10, kNone}}, 13, kQuick},
      {"more than a tile each way", {Dense{{132}, 136, kNone}}, 130, kQuick},
      {"long sum of inputs", {Dense{{3100}, 5, kRelu}}, 2, kQuick},
      {"one number", {Dense{{1}, 1, kNone}}, 1},
      {"long inputs", {Dense{{2051}, 37, kRelu}}, 5},
      {"many outputs", {Dense{{36}, 1100, kRelu}}, 14},
      {"many samples", {Dense{{20}, 12, kRelu}}, 1101},
      {"several blocks each way", {Dense{{388}, 132, kRelu}}, 269},

      {"odd sizes", {Relu{{3, 5, 7}}}, 3, kQuick},
      {"many elements", {Relu{{33, 17, 19}}}, 5},

      {"ten classes", {SoftmaxLoss{{10}}}, 7, kQuick},
      {"one class", {SoftmaxLoss{{1}}}, 3},
      {"many classes", {SoftmaxLoss{{1001}}}, 5},
      {"many samples", {SoftmaxLoss{{3}}}, 301},
  };
}

}  // namespace pragmanet::check
