#pragma once

#include "ops/norms/batch_norm.hpp"
#include "ops/products/dense.hpp"
#include "ops/windows/max_pool.hpp"

namespace pragmanet {

/// Cross-correlation over a zero border, then bias and activation. The channels and the filters are each cut
/// into `groups`, and a filter sees only its own group's channels.
///   parameters  weight [filters][depth][height][width][channels / groups], and any bias [filters]
struct Conv {
  static constexpr std::string_view kName = "conv";
  Shape input;
  Index filters = 1;
  Window window;
  Activation activation;
  bool bias = true;
  Index groups = 1;
  bool is_linear = false;  ///< A dense layer on each pixel, whose weight is saved as a matrix.

  Shape output() const { return window.positions(input, filters); }
  Shape filter() const { return window.shape(input.channels / groups); }
  bool is_depthwise() const { return groups > 1 && groups == input.channels && groups == filters; }
  bool operator==(const Conv&) const = default;
  bool keeps_integers() const { return activation.keeps_integers(); }
  double flops() const { return 2.0 * output().size() * filter().size(); }
  std::vector<ParameterSpec> parameters() const {
    using Role = ParameterSpec::Role;
    return filters_and_bias(is_linear ? Role::dense_weight : Role::conv_weight, filters, filter(), bias);
  }

  static constexpr std::array kTypes{"conv", "linear"};
  static Conv read(const auto& in) {
    if (in.is("linear")) {
      in.allow({"outputs", "bias", "activation", "slope", "scale"});
      return {in.only_input(), in.width("outputs"), {}, in.activation(), in.flag("bias", true), 1, true};
    }
    in.allow({"filters", "size", "stride", "padding", "padding_after", "dilation", "groups", "bias",
              "activation", "slope", "scale"});
    const Conv op{in.only_input(), in.width("filters"),   in.window(false),
                  in.activation(), in.flag("bias", true), in.number("groups", kExtent, 1)};
    in.require(op.input.channels % op.groups == 0 && op.filters % op.groups == 0, "groups",
               "{} groups must divide both the {} channels and the {} filters", op.groups, op.input.channels,
               op.filters);
    return op;
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    constexpr Window kRoundingUp{{}, {2, 2, 0, 0, 1, 1}, {2, 2, 0, 0, 1, 1}};
    const auto pooled = [](const Conv& conv, const Window& window) {
      return decltype(Case::chain){conv, MaxPool{conv.output(), window}};
    };
    const auto normalised = [](const Conv& conv, const auto&... tail) {
      return decltype(Case::chain){conv, BatchNorm{conv.output(), sizeof...(tail) == 0}, tail...};
    };
    return {
        {"odd sizes", {Conv{{5, 9, 7}, 17, {3, 1, 1}, kRelu}}, 3, kQuick},
        {"stride 2", {Conv{{5, 9, 7}, 17, {3, 2, 1}, kNone}}, 3, kQuick},
        {"first layer, pooled", pooled({{1, 9, 11}, 19, {3, 1, 1}, kRelu}, {2, 2, 1}), 3, kQuick,
         kFirstLayer},
        {"pooled", pooled({{8, 7, 5}, 20, {3, 1, 1}, kRelu}, {2, 2, 1}), 3, kQuick},
        {"pooled, whole eights", pooled({{8, 7, 10}, 24, {3, 1, 1}, kRelu}, {2, 2, 0}), 2, kQuick},
        {"pooled, whole eights, stride 2", pooled({{16, 13, 9}, 8, {3, 2, 2}, kNone}, {2, 2, 1}), 3},
        {"pooled, whole quads", pooled({{3, 6, 5}, 36, {3, 1, 1}, kNone}, {2, 2, 0}), 2, kQuick, kFirstLayer},
        {"long sum of pixels", {Conv{{4, 37, 41}, 4, {2, 1, 0}, kNone}}, 3, kQuick},
        {"Winograd's, pooled", pooled({{16, 5, 4}, 17, {3, 1, 1}, kRelu}, {2, 2, 1}), 2, kQuick},
        {"Winograd's", {Conv{{17, 4, 6}, 16, {3, 1, 0}, kLeaky}}, 1, kQuick},
        {"Winograd's, lopsided",
         {Conv{{37, 9, 11}, 70, {{}, {3, 1, 0, 3}, {3, 1, 4, 1}}, kNone, kNoBias}},
         2},
        {"Winograd's, volume", {Conv{{19, 5, 6, 7}, 21, cube({3, 1, 1, 1}), kLeaky}}, 2},
        {"Winograd's, long sum", {Conv{{16, 31, 29}, 16, {3, 1, 1}, kNone}}, 3},
        {"Winograd's, pooled, leaves a margin",
         pooled({{21, 9, 7}, 75, {3, 1, 1}, kLeaky, kNoBias}, {2, 2, 0}), 5},
        {"first layer, volume, pooled",
         pooled({{4, 5, 6, 7}, 19, cube({3, 1, 1, 1}), kLeaky}, {{2, 2, 0, 0, 1, 1}, {2, 2, 1, 1}, {2, 2}}),
         2, kSlow, kFirstLayer},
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
        {"pooled with gaps", pooled({{16, 7, 9}, 16, {3, 1, 1}, kRelu}, {{}, {2, 2, 0, 0, 2}, {2, 2}}), 2,
         kSlow, kFirstLayer},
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
        {"depthwise, 7 x 7, lopsided",
         {Conv{{19, 6, 17}, 19, {{}, {7, 1, 3, 3}, {7, 1, 8, 1}}, kRelu, true, 19}},
         2},
        {"depthwise, wider than the image", {Conv{{9, 3, 2}, 9, {7, 1, 3}, kNone, kNoBias, 9}}, 3},
        {"depthwise, no padding",
         {Conv{{35, 7, 16}, 35, {{}, {2, 2, 0, 0, 2}, {3, 1, 0, 0}}, kNone, true, 35}},
         2},
        {"depthwise volume",
         {Conv{{3, 4, 5, 3}, 3, cube({3, 1, 1, 1}), kTanh, true, 3}},
         2,
         kSlow,
         kFirstLayer},
        {"1 x 1, stride 2, no bias", {Conv{{8, 7, 6}, 16, {1, 2, 0}, kNone, kNoBias}}, 3},
        {"oblong, pooled, no bias",
         pooled({{12, 7, 9}, 8, {{}, {1}, {4, 1, 1, 2}}, kRelu, kNoBias}, kRoundingUp), 3},
        {"the widest filter of a tile", {Conv{{2, 9, 8}, 5, {15, 1, 7}, kNone}}, 2},
        {"Winograd's larger cells", {Conv{{16, 7, 8}, 19, {3, 1, 1}, kRelu}}, 4, kQuick},
        {"Winograd's larger cells, pooled", pooled({{17, 15, 13}, 21, {3, 1, 1}, kRelu}, {2, 2, 1}), 3},
        {"Winograd's, 5 x 5", {Conv{{19, 11, 14}, 35, {5, 1, 2}, kRelu}}, 3},
        {"Winograd's, 5 x 5, lopsided", {Conv{{32, 13, 9}, 16, {{}, {5, 1, 0, 6}, {5, 1, 5, 1}}, kNone}}, 4},
        {"normalised", normalised({{5, 4, 3}, 19, {3, 1, 1}, kNone}), 2, kQuick, kLaterLayer, kInference},
        {"normalised, added",
         normalised({{400, 5, 3}, 70, {1, 1, 0}, kNone, kNoBias}, Join{{70, 5, 3}, 2, true}), 2, kSlow,
         kLaterLayer, kInference},
        {"normalised, long sum", normalised({{1100, 2, 3}, 7, {1, 1, 0}, kNone}, Join{{7, 2, 3}}), 1, kSlow,
         kLaterLayer, kInference},
        {"Winograd's, normalised, added",
         normalised({{16, 9, 11}, 70, {3, 1, 1}, kNone}, Join{{70, 9, 11}, 2, true}), 3, kSlow, kLaterLayer,
         kInference},
        {"depthwise, normalised, bounded",
         normalised({{21, 5, 12}, 21, {3, 1, 1}, kNone, kNoBias, 21}, Rescale::between({21, 5, 12}, 0, 0.75)),
         2, kQuick, kLaterLayer, kInference},
        {"then SiLU",
         {Conv{{5, 4, 3}, 9, {1, 1, 0}, kNone}, Swish{{9, 4, 3}}},
         2,
         kSlow,
         kLaterLayer,
         kInference},
    };
  }
};

namespace loops {

// x is [N][D][H][W][C], w is [F][KD][KH][KW][GC] and y is [N][O][P][Q][F]. A group has GC channels and GF
// filters. For an image, D, KD and O are 1.

/// `b` may be null.
template <class T>
void conv_forward(int device, const Conv& op, Index samples, const T* x, const T* w, const T* b, T* y) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, front = deep.before, gap_d = deep.dilation;
  const Index KH = down.size, SH = down.stride, top = down.before, gap_h = down.dilation;
  const Index KW = across.size, SW = across.stride, left = across.before, gap_w = across.dilation;
  const Index F = op.filters, GC = C / op.groups, GF = F / op.groups;
  const Activation::Kind kind = op.activation.kind;
  const T scale = op.activation.scale;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(x, w, b, y)
  for (Index n = 0; n < samples; ++n) {
    for (Index o = 0; o < O; ++o) {
      for (Index p = 0; p < P; ++p) {
        for (Index q = 0; q < Q; ++q) {
          for (Index f = 0; f < F; ++f) {
            T sum = b ? b[f] : 0;
            for (Index k = 0; k < KD; ++k) {
              for (Index i = 0; i < KH; ++i) {
                for (Index j = 0; j < KW; ++j) {
                  const Index plane = o * SD + k * gap_d - front, row = p * SH + i * gap_h - top,
                              column = q * SW + j * gap_w - left;
                  if (plane < 0 || plane >= D || row < 0 || row >= H || column < 0 || column >= W) continue;
                  const T* pixel = x + (((n * D + plane) * H + row) * W + column) * C + f / GF * GC;
                  const T* taps = w + (((f * KD + k) * KH + i) * KW + j) * GC;
                  for (Index c = 0; c < GC; ++c) sum += pixel[c] * taps[c];
                }
              }
            }
            y[(((n * O + o) * P + p) * Q + q) * F + f] = activate(kind, scale, sum);
          }
        }
      }
    }
  }
}

template <class T>
void conv_weight_gradient(int device, const Conv& op, Index samples, const T* x, const T* dy, T* dw,
                          bool add) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, front = deep.before, gap_d = deep.dilation;
  const Index KH = down.size, SH = down.stride, top = down.before, gap_h = down.dilation;
  const Index KW = across.size, SW = across.stride, left = across.before, gap_w = across.dilation;
  const Index F = op.filters, GC = C / op.groups, GF = F / op.groups;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(x, dy, dw)
  for (Index f = 0; f < F; ++f) {
    for (Index k = 0; k < KD; ++k) {
      for (Index i = 0; i < KH; ++i) {
        for (Index j = 0; j < KW; ++j) {
          for (Index c = 0; c < GC; ++c) {
            const Index at = (((f * KD + k) * KH + i) * KW + j) * GC + c, channel = f / GF * GC + c;
            T total = add ? dw[at] : 0;
            for (Index n = 0; n < samples; ++n) {
              for (Index o = 0; o < O; ++o) {
                const Index plane = o * SD + k * gap_d - front;
                if (plane < 0 || plane >= D) continue;
                T sum = 0;  // A sum for each plane: one float would lose the small terms of a large batch.
                for (Index p = 0; p < P; ++p) {
                  for (Index q = 0; q < Q; ++q) {
                    const Index row = p * SH + i * gap_h - top, column = q * SW + j * gap_w - left;
                    if (row < 0 || row >= H || column < 0 || column >= W) continue;
                    sum += x[(((n * D + plane) * H + row) * W + column) * C + channel] *
                           dy[(((n * O + o) * P + p) * Q + q) * F + f];
                  }
                }
                total += sum;
              }
            }
            dw[at] = total;
          }
        }
      }
    }
  }
}

/// The window that covers a pixel, counted from the padding's start, with an element at `offset`; or -1.
constexpr Index covering(Index pixel, Index offset, Index stride, Index positions) {
  const Index start = pixel - offset;
  return start >= 0 && start % stride == 0 && start / stride < positions ? start / stride : -1;
}

template <class T>
void conv_data_gradient(int device, const Conv& op, Index samples, const T* w, const T* dy, T* dx, bool add) {
  const Index C = op.input.channels, D = op.input.depth, H = op.input.height, W = op.input.width;
  const Index O = op.output().depth, P = op.output().height, Q = op.output().width;
  const auto& [deep, down, across] = op.window;
  const Index KD = deep.size, SD = deep.stride, front = deep.before, gap_d = deep.dilation;
  const Index KH = down.size, SH = down.stride, top = down.before, gap_h = down.dilation;
  const Index KW = across.size, SW = across.stride, left = across.before, gap_w = across.dilation;
  const Index F = op.filters, GC = C / op.groups, GF = F / op.groups;
#pragma omp target teams distribute parallel for collapse(5) device(device) is_device_ptr(w, dy, dx)
  for (Index n = 0; n < samples; ++n) {
    for (Index plane = 0; plane < D; ++plane) {
      for (Index row = 0; row < H; ++row) {
        for (Index column = 0; column < W; ++column) {
          for (Index c = 0; c < C; ++c) {
            const Index at = (((n * D + plane) * H + row) * W + column) * C + c, group = c / GC, own = c % GC;
            T sum = add ? dx[at] : 0;
            for (Index k = 0; k < KD; ++k) {
              const Index o = covering(plane + front, k * gap_d, SD, O);
              for (Index i = 0; i < KH && o >= 0; ++i) {
                const Index p = covering(row + top, i * gap_h, SH, P);
                for (Index j = 0; j < KW && p >= 0; ++j) {
                  const Index q = covering(column + left, j * gap_w, SW, Q);
                  for (Index f = group * GF; f < (group + 1) * GF && q >= 0; ++f) {
                    sum += dy[(((n * O + o) * P + p) * Q + q) * F + f] *
                           w[(((f * KD + k) * KH + i) * KW + j) * GC + own];
                  }
                }
              }
            }
            dx[at] = sum;
          }
        }
      }
    }
  }
}

template <class T>
class LoopsKernel<T, Conv> final : public OpKernel<Conv, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    conv_forward(engine_.id, op_, call.samples, t.x, t.w, t.b, t.y);
  }
  void begin_backward(const Call& call) override {
    to_activation_input<T>(engine_.id, op_.activation, outputs(call), call);
  }
  void weight_gradient(const Call& call) override {
    const Tensors<T> t(call);
    conv_weight_gradient(engine_.id, op_, call.samples, t.x, t.dy, t.dw, !call.first_slice);
    if (op_.bias) bias_gradient(engine_.id, op_.output(), call.samples, t.dy, t.db, !call.first_slice);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    conv_data_gradient(engine_.id, op_, call.samples, t.w, t.dy, t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
