#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// A softmax in each pixel, against a mask of classes in which `ignored` counts for nothing. A sample's loss
/// is `cross_entropy` times the mean over its other pixels, and `dice` times the mean over the classes of 1 -
/// (2 overlap + 1) / (predicted + true + 1).
struct SegmentationLoss {
  static constexpr std::string_view kName = "segmentation";
  Shape input;
  double cross_entropy = 1, dice = 0;
  Index ignored = 255;

  Shape output() const { return input; }
  bool operator==(const SegmentationLoss&) const = default;
  std::vector<TensorSpec> inputs() const {
    return {{input}, {input.with_channels(1), TensorSpec::Type::target}};
  }

  static SegmentationLoss read(const auto& in) {
    constexpr Bounds<Index> kLabel{-limits::kExtent, limits::kExtent, "a whole number, such as 255"};
    in.allow({"cross_entropy", "dice", "ignore"});
    in.require(in.only_input().channels > 1, "",
               "this loss takes a channel for each class, the background too, but gets {}",
               to_string(in.only_input()));
    return {in.only_input(), in.number("cross_entropy", kNonNegative, 1), in.number("dice", kNonNegative, 0),
            in.number("ignore", kLabel, 255)};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {{"both terms, and an ignored class", {SegmentationLoss{{4, 5, 3}, 0.5, 1, 2}}, 3, kQuick},
            {"a volume", {SegmentationLoss{{2, 9, 7, 11}}}, 2}};
  }
};

/// For each class of a sample.
template <class T>
struct MaskSums {
  T overlap, predicted, pixels, surprise;
};

/// The probabilities of one pixel's C scores. Returns the cross-entropy of class `truth`, or 0 if there is no
/// such class.
template <class T>
T pixel_softmax(Index C, const T* x, T truth, T* y) {
  T top = x[0], sum = 0;
  for (Index c = 1; c < C; ++c) top = x[c] > top ? x[c] : top;
  for (Index c = 0; c < C; ++c) sum += y[c] = std::exp(x[c] - top);
  for (Index c = 0; c < C; ++c) y[c] /= sum;
  return truth >= 0 && truth < C ? std::log(sum) + top - x[static_cast<Index>(truth)] : 0;
}

/// Of one sample, from its sums [C]. Their `surprise` becomes the count of all pixels that aren't ignored.
template <class T>
T mask_loss(Index C, T cross_entropy, T dice, MaskSums<T>* sums) {
  T pixels = 0, surprise = 0, agreement = 0;
  for (Index c = 0; c < C; ++c) {
    pixels += sums[c].pixels, surprise += sums[c].surprise;
    agreement += (2 * sums[c].overlap + 1) / (sums[c].predicted + sums[c].pixels + 1);
  }
  for (Index c = 0; c < C; ++c) sums[c].surprise = pixels;
  return cross_entropy * surprise / (pixels > 0 ? pixels : 1) + dice * (1 - agreement / C);
}

/// Of one pixel's scores, times `share`.
template <class T>
void pixel_gradient(Index C, T cross_entropy, T dice, const MaskSums<T>* sums, const T* y, T truth, T ignored,
                    T share, T* dx, bool add) {
  const auto by_probability = [&](Index c) {
    const T total = sums[c].predicted + sums[c].pixels + 1;
    return dice / C * ((2 * sums[c].overlap + 1) / total - (c == truth ? 2 : 0)) / total;
  };
  T mean = 0;
  for (Index c = 0; c < C; ++c) mean += y[c] * by_probability(c);
  for (Index c = 0; c < C; ++c) {
    const T gradient = truth == ignored ? 0
                                        : cross_entropy * (y[c] - (c == truth ? 1 : 0)) / sums[c].surprise +
                                              y[c] * (by_probability(c) - mean);
    dx[c] = (add ? dx[c] : 0) + share * gradient;
  }
}

/// Of class c, over some pixels of a sample.
template <class T>
MaskSums<double> sum_class(Index c, Index C, Index pixels, const T* y, const T* mask, T ignored,
                           const T* surprises) {
  MaskSums<double> sums{};
  for (Index p = 0; p < pixels; ++p) {
    if (mask[p] != ignored) sums.predicted += y[p * C + c];
    if (mask[p] != ignored && mask[p] == c)
      sums.overlap += y[p * C + c], sums.pixels += 1, sums.surprise += surprises[p];
  }
  return sums;
}

namespace loops {

// x and y are [N][P][C], and the masks and the surprises [N][P].

template <class T>
void segmentation_forward(int device, const SegmentationLoss& op, Index samples, const T* x, const T* masks,
                          T* y, T* surprises, MaskSums<T>* sums, T* losses) {
  const Index P = op.input.pixels(), C = op.input.channels;
  const T ignored = op.ignored, cross_entropy = op.cross_entropy, dice = op.dice;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, masks, y, surprises)
  for (Index p = 0; p < samples * P; ++p) surprises[p] = pixel_softmax(C, x + p * C, masks[p], y + p * C);
#pragma omp target teams distribute parallel for device(device) is_device_ptr(masks, y, surprises, sums)
  for (Index i = 0; i < samples * C; ++i) {
    const MaskSums<double> own =
        sum_class(i % C, C, P, y + i / C * P * C, masks + i / C * P, ignored, surprises + i / C * P);
    sums[i] = {T(own.overlap), T(own.predicted), T(own.pixels), T(own.surprise)};
  }
#pragma omp target teams distribute parallel for device(device) is_device_ptr(sums, losses)
  for (Index n = 0; n < samples; ++n) losses[n] = mask_loss(C, cross_entropy, dice, sums + n * C);
}

template <class T>
void segmentation_backward(int device, const SegmentationLoss& op, Index samples, Index batch, const T* y,
                           const T* masks, const MaskSums<T>* sums, T* dx, bool add) {
  const Index P = op.input.pixels(), C = op.input.channels;
  const T ignored = op.ignored, cross_entropy = op.cross_entropy, dice = op.dice, share = T(1) / batch;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(y, masks, sums, dx)
  for (Index p = 0; p < samples * P; ++p)
    pixel_gradient(C, cross_entropy, dice, sums + p / P * C, y + p * C, masks[p], ignored, share, dx + p * C,
                   add);
}

SHARED_LOOPS(segmentation_backward);

template <class T>
class LoopsKernel<T, SegmentationLoss> final : public OpKernel<SegmentationLoss, Device> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override {
    return {.state_bytes = bytes_of<MaskSums<T>>(request_.slice * op_.input.channels),
            .workspace_bytes = bytes_of<T>(request_.slice * op_.input.pixels())};
  }

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    segmentation_forward(engine_.id, op_, call.samples, t.x, call.input<T>(1), t.y,
                         array_at<T>(call.workspace, 0), array_at<MaskSums<T>>(call.state, 0), t.losses);
  }
  void data_gradient(const Call& call) override {
    const Tensors<T> t(call);
    segmentation_backward<T>(engine_.id, op_, call.samples, call.batch, t.y, call.input<T>(1),
                             array_at<MaskSums<T>>(call.state, 0), t.dx, add_);
  }
};

}  // namespace loops
}  // namespace pragmanet
