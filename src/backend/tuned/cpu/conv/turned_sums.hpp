#pragma once

#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {

/// A convolution's weight gradient as [taps + 1][pitch], with the lanes along the filters and the bias in the
/// last row. Each chunk of the pixels has such sums of its own.
class TurnedSums {
 public:
  TurnedSums(const Tiles& tiles, const Conv& op, Index most_chunks, Arena& workspace)
      : tiles_(tiles),
        filters_(op.filters),
        taps_(op.filter().size()),
        pitch_(round_up(filters_, tiles.lanes)),
        size_((taps_ + 1) * pitch_),
        sums_(workspace.reserve<float>((most_chunks + 1) * size_)) {}

  Index pitch() const { return pitch_; }

  float* cleared(const Call& call, Index chunk) const {
    float* sums = array_at<float>(call.workspace, sums_) + chunk * size_;
    std::fill_n(sums, size_, 0.0F);
    return sums;
  }

  /// Into the gradients of the call's weights and of any bias.
  void add_up(const Call& call, Index chunks) const {
    const Tensors<float> t(call);
    float *sums = array_at<float>(call.workspace, sums_), *total = sums + chunks * size_;
    sum_chunks(tiles_, sums, chunks, size_, size_, total, false);
    for_each_range(filters_, taps_, [&](Range filters) {
      for (Index f = filters.begin; f < filters.end; ++f) {
        write_or_add(!call.first_slice, taps_, t.dw + f * taps_,
                     [&](Index tap) { return total[tap * pitch_ + f]; });
        if (t.db) t.db[f] = (call.first_slice ? 0 : t.db[f]) + total[taps_ * pitch_ + f];
      }
    });
  }

 private:
  const Tiles& tiles_;
  Index filters_, taps_, pitch_, size_, sums_;
};

}  // namespace pragmanet::cpu
