#include "check/cases.hpp"

namespace pragmanet::check {
namespace {

constexpr Activation kRelu = Activation::relu;
constexpr Activation kNone = Activation::none;
constexpr Activation kLeaky{Activation::Kind::leaky_relu, 0.25}, kSigmoid{Activation::Kind::sigmoid},
    kTanh{Activation::Kind::tanh, 1.2};
constexpr bool kNoBias = false;
constexpr bool kQuick = true;
constexpr bool kSlow = false;
constexpr bool kFirstLayer = true;

constexpr Window kRoundingUp{{}, {2, 2, 0, 0, 1, 1}, {2, 2, 0, 0, 1, 1}};

Window cube(const Slide& slide) { return {slide, slide, slide}; }

std::vector<Operation> pooled(const Conv& conv, const Window& window) {
  return {conv, MaxPool{conv.output(), window}};
}

}  // namespace

Activation activation_of(const Operation& operation) {
  return std::visit(
      [](const auto& op) {
        if constexpr (requires { op.activation; }) return op.activation;
        return Activation::none;
      },
      operation);
}

std::vector<Case> all_cases() {
  // A Shape is channels, height, width, depth. A Window is size, stride, padding; or else a Slide for each of
  // depth, height and width.
  return {
      {"odd sizes", {Conv{{5, 9, 7}, 17, {3, 1, 1}, kRelu}}, 3, kQuick},
      {"stride 2", {Conv{{5, 9, 7}, 17, {3, 2, 1}, kNone}}, 3, kQuick},
      {"first layer, pooled", pooled({{1, 9, 11}, 19, {3, 1, 1}, kRelu}, {2, 2, 1}), 3, kQuick, kFirstLayer},
      {"pooled", pooled({{8, 7, 5}, 20, {3, 1, 1}, kRelu}, {2, 2, 1}), 3, kQuick},
      {"pooled, whole quads", pooled({{3, 6, 5}, 36, {3, 1, 1}, kNone}, {2, 2, 0}), 2, kQuick, kFirstLayer},
      {"long sum of pixels", {Conv{{4, 37, 41}, 4, {2, 1, 0}, kNone}}, 3, kQuick},
      {"Winograd's, pooled", pooled({{16, 5, 4}, 17, {3, 1, 1}, kRelu}, {2, 2, 1}), 2, kQuick},
      {"Winograd's", {Conv{{17, 4, 6}, 16, {3, 1, 0}, kLeaky}}, 1, kQuick},
      {"Winograd's, lopsided", {Conv{{37, 9, 11}, 70, {{}, {3, 1, 0, 3}, {3, 1, 4, 1}}, kNone, kNoBias}}, 2},
      {"Winograd's, volume", {Conv{{19, 5, 6, 7}, 21, cube({3, 1, 1, 1}), kLeaky}}, 2},
      {"Winograd's, long sum", {Conv{{16, 31, 29}, 16, {3, 1, 1}, kNone}}, 3},
      {"Winograd's, pooled, leaves a margin", pooled({{21, 9, 7}, 75, {3, 1, 1}, kLeaky, kNoBias}, {2, 2, 0}),
       5},
      {"first layer, volume, pooled",
       pooled({{4, 5, 6, 7}, 19, cube({3, 1, 1, 1}), kLeaky}, {{2, 2, 0, 0, 1, 1}, {2, 2, 1, 1}, {2, 2}}), 2,
       kSlow, kFirstLayer},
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

      {"volume", {Conv{{4, 5, 6, 7}, 9, cube({3, 1, 1, 1}), kLeaky}}, 2, kQuick},
      {"groups, no bias", {Conv{{8, 5, 4}, 12, {3, 2, 1}, kRelu, kNoBias, 2}}, 2, kQuick},
      {"dilated and lopsided",
       {Conv{{3, 9, 11}, 5, {{}, {3, 2, 0, 3, 2}, {2, 3, 2, 1, 4}}, kNone}},
       2,
       kQuick},
      {"first layer, volume",
       {Conv{{1, 4, 5, 3}, 6, cube({3, 1, 1, 1}), kLeaky, kNoBias}},
       2,
       kQuick,
       kFirstLayer},
      {"volume, strides apart", {Conv{{3, 7, 6, 9}, 4, {{3, 3, 2, 0}, {2, 2, 0, 1}, {1, 2}}, kRelu}}, 2},
      {"volume, pooled", pooled({{8, 4, 6, 5}, 12, cube({3, 1, 1, 1}), kRelu}, cube({2, 2})), 2},
      {"sequence", {Conv{{7, 1, 29}, 13, {{}, {}, {5, 2, 8, 0, 2}}, kTanh}}, 3},
      {"groups of whole quads, long sums", {Conv{{264, 3, 4}, 264, {3, 1, 1}, kRelu, true, 2}}, 2},
      {"a group for each channel", {Conv{{5, 7, 6}, 10, {3, 1, 1}, kNone, true, 5}}, 3},
      {"depthwise", {Conv{{21, 5, 6}, 21, {3, 2, 1}, kRelu, true, 21}}, 2, kQuick},
      {"depthwise, dilated and lopsided",
       {Conv{{83, 9, 11}, 83, {{}, {3, 2, 0, 3, 2}, {2, 3, 2, 1, 4}}, kNone, kNoBias, 83}},
       2},
      {"depthwise, many pixels", {Conv{{32, 23, 19}, 32, {5, 1, 2}, kLeaky, true, 32}}, 5},
      {"depthwise volume",
       {Conv{{3, 4, 5, 3}, 3, cube({3, 1, 1, 1}), kTanh, true, 3}},
       2,
       kSlow,
       kFirstLayer},
      {"1 x 1, stride 2, no bias", {Conv{{8, 7, 6}, 16, {1, 2, 0}, kNone, kNoBias}}, 3},
      {"oblong, pooled, no bias",
       pooled({{12, 7, 9}, 8, {{}, {1}, {4, 1, 1, 2}}, kRelu, kNoBias}, kRoundingUp), 3},
      {"the widest filter of a tile", {Conv{{2, 9, 8}, 5, {15, 1, 7}, kNone}}, 2},

      {"volume", {MaxPool{{4, 5, 4, 6}, cube({2, 2})}}, 2, kQuick},
      {"rounding up", {MaxPool{{9, 8, 6}, {{}, {3, 2, 0, 0, 1, 1}, {3, 2, 1, 1, 1, 1}}}}, 2, kQuick},
      {"volume, overlapping", {MaxPool{{9, 5, 4, 6}, {{3, 2, 1, 1}, {2, 1}, {3, 3, 2, 2}}}}, 2},
      {"padded", {MaxPool{{19, 7, 9}, {2, 2, 1}}}, 3, kQuick},
      {"overlapping", {MaxPool{{12, 9, 8}, {3, 2, 1}}}, 2, kQuick},
      {"leaves a margin", {MaxPool{{33, 7, 5}, {2, 2, 0}}}, 3},
      {"gaps between windows", {MaxPool{{8, 10, 11}, {2, 3, 0}}}, 2},
      {"stride 1", {MaxPool{{1, 6, 7}, {3, 1, 2}}}, 2},
      {"whole vectors", {MaxPool{{32, 28, 28}, {2, 2, 1}}}, 5},
      {"large window", {MaxPool{{4, 17, 16}, {16, 1, 0}}}, 2},
      {"window of over 256", {MaxPool{{3, 18, 17}, {17, 1, 0}}}, 2},

      {"padding counts", {AveragePool{{5, 7, 9}, {3, 2, 1}}}, 3, kQuick},
      {"rounding up",
       {AveragePool{{8, 6, 8}, {{}, {3, 2, 1, 1, 1, 1}, {3, 2, 1, 1, 1, 1}}, false}},
       2,
       kQuick},
      {"rounding up, padding counts",
       {AveragePool{{3, 6, 7}, {{}, {3, 2, 1, 1, 1, 1}, {2, 2, 0, 0, 1, 1}}}},
       2},
      {"volume", {AveragePool{{4, 5, 4, 6}, cube({2, 3, 1, 1}), false}}, 2},
      {"the whole image", {AveragePool{{35, 7, 7}, {7, 1, 0}}}, 3},

      {"sigmoid, no bias", {Dense{{21}, 9, kSigmoid, kNoBias}}, 5, kQuick},
      {"leaky, long sum", {Dense{{1300}, 7, kLeaky}}, 3},
      {"odd sizes", {Dense{{3, 5, 7}, 19, kRelu}}, 7, kQuick},
      {"no activation", {Dense{{84}, 10, kNone}}, 13, kQuick},
      {"more than a tile each way", {Dense{{132}, 136, kNone}}, 130, kQuick},
      {"long sum of inputs", {Dense{{3100}, 5, kRelu}}, 2, kQuick},
      {"zeros to skip", {Dense{{257}, 49, kRelu}}, 50, kQuick},
      {"zeros to skip, in two layers", {Dense{{5}, 71, kRelu}, Dense{{71}, 259, kRelu}}, 261},
      {"one number", {Dense{{1}, 1, kNone}}, 1},
      {"long inputs", {Dense{{2051}, 37, kRelu}}, 5},
      {"many outputs", {Dense{{36}, 1100, kRelu}}, 14},
      {"many samples", {Dense{{20}, 12, kRelu}}, 1101},
      {"several blocks each way", {Dense{{388}, 132, kRelu}}, 269},

      {"odd sizes", {Activate{{3, 5, 7}}}, 3, kQuick},
      {"many elements", {Activate{{33, 17, 19}}}, 5},

      {"leaky", {Activate{{37}, kLeaky}}, 3, kQuick},
      {"sigmoid", {Activate{{37}, kSigmoid}}, 4, kQuick},
      {"scaled tanh", {Activate{{37}, kTanh}}, 3, kQuick},
      {"SELU", {Activate{{37}, {Activation::Kind::selu}}}, 4, kQuick},

      {"each channel its own", {Rescale{{3, 5, 7}, {2, -0.5, 1}, {0, 1, -3}}}, 3, kQuick},
      {"bounded", {Rescale{{2, 9, 4}, {1, 4}, {0, 0.5}, -0.25, 0.75}}, 3, kQuick},

      {"lopsided", {Pad{{3, 4, 5}, {{}, {1, 1, 2, 0}, {1, 1, 1, 3}}, 1.5}}, 3, kQuick},
      {"volume", {Pad{{2, 3, 2, 4}, cube({1, 1, 1, 2})}}, 2},

      {"five of many channels", {Lrn{{19, 3, 4}, 5, 0.7}}, 2, kQuick},
      {"wider than the channels", {Lrn{{2, 3, 2, 2}, 7, 2, 0.75, 2}}, 3},
      {"another power", {Lrn{{6, 2, 3}, 3, 1, 0.4}}, 2},

      {"half", {Dropout{{5, 3, 7}, 0.5, 3}}, 3, kQuick},
      {"a tenth", {Dropout{{131}, 0.1}}, 9},

      {"odd sizes", {BatchNorm{{5, 3, 7}, true}}, 3, kQuick},
      {"whole quads, no ReLU", {BatchNorm{{12, 4, 3, 2}}}, 2, kQuick},
      {"one value a channel", {BatchNorm{{7}, true}}, 1, kQuick},
      {"first layer", {BatchNorm{{3, 5, 4}}}, 2, kSlow, kFirstLayer},
      {"many rows", {BatchNorm{{8, 47, 43}, true}}, 9},

      {"sum", {Join{{3, 5, 7}, 2, true}}, 3, kQuick},
      {"mean with dropped paths", {Join{{4, 3, 3}, 4, false, true, 0.5, 1}}, 2, kQuick},
      {"mean that would drop all", {Join{{33, 17, 19}, 3, true, true, 1}}, 2},

      {"same shapes", {Multiply{{3, 5, 7}}}, 3, kQuick},
      {"a factor for each channel", {Multiply{{19, 4, 3}, true}}, 3, kQuick},

      {"odd channels", {Concat{{3, 5, 2}, {3, 1, 6}}}, 3, kQuick},
      {"whole quads", {Concat{{8, 9, 11, 2}, {8, 4, 12, 20}}}, 3, kQuick},

      {"repeated tokens", {Embedding{{1, 1, 9}, 5, 7}}, 3, kQuick, kFirstLayer},
      {"many rows", {Embedding{{1, 1, 70}, 301, 12}}, 4, kSlow, kFirstLayer},

      {"peepholes", {Lstm{{3, 1, 4}, 9, true}}, 3, kQuick},
      {"last step only", {Lstm{{8, 1, 3}, 4, false, true}}, 2, kQuick, kFirstLayer},
      {"several panels of weights", {Lstm{{3, 1, 3}, 131}}, 2},
      {"one step", {Lstm{{5, 1, 1}, 17, true, true}}, 2},
      {"many samples", {Lstm{{2, 1, 6}, 3, true}}, 301},

      {"squared", {DistanceLoss{{13}}}, 5, kQuick},
      {"absolute", {DistanceLoss{{2, 3, 5}, false}}, 3, kQuick},

      {"smoothed", {SoftmaxLoss{{7}, 0.1}}, 5, kQuick},
      {"ten classes", {SoftmaxLoss{{10}}}, 7, kQuick},
      {"one class", {SoftmaxLoss{{1}}}, 3},
      {"many classes", {SoftmaxLoss{{1001}}}, 5},
      {"many samples", {SoftmaxLoss{{3}}}, 301},
  };
}

}  // namespace pragmanet::check
