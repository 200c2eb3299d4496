#pragma once

#include <functional>

#include "backend/tuned/cpu/conv/conv_mappings.hpp"
#include "ops/kernel.hpp"

namespace pragmanet::cpu {

/// The weight and bias gradients of a convolution whose filters are few or small, as [taps][filters] =
/// patches^T * dy. The patches are read in place, and dy comes in bands that stay in the cache, so whoever
/// makes a band can undo an activation or a pooling on the way. It uses the start of the workspace.
class BandedGradient {
 public:
  static constexpr Index kBandRows = 240;

  /// The patches of a band's rows.
  struct Band {
    const float* framed;
    const Index* corners;
    Index rows;
  };

  /// Writes band number i of dy to [rows][pitch()].
  using MakeBand = std::function<Band(Index i, float* dy)>;

  BandedGradient(const Tiles& tiles, const Conv& op);

  Index workspace_bytes() const { return workspace_.bytes(); }
  Index pitch() const { return pitch_; }

  void run(const Call& call, Index bands, const MakeBand& make_band) const;

 private:
  const Tiles& tiles_;
  Conv op_;
  Offsets taps_;
  Index pitch_;  // Filters, padded to whole panels. The padding's sums are never read.
  Offsets sum_rows_;
  Index sums_size_;
  Arena workspace_;
  Index sums_;
  PerThread<float> band_;
};

}  // namespace pragmanet::cpu
