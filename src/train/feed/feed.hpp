#pragma once

#include <memory>
#include <vector>

#include "backend/planner.hpp"
#include "device/memory.hpp"
#include "nn/model.hpp"
#include "nn/network.hpp"
#include "train/feed/augmenter.hpp"
#include "train/feed/stream.hpp"

namespace pragmanet {

/// Brings samples to a network on one device. They lie there whole, as they were stored, or else stream
/// through a ring, which on a GPU has room for two slices. The host uses `samples` in place.
class Feed {
 public:
  Feed(const Device& device, const Samples& samples, const Model& model, Index slice, bool training);

  /// The samples that the following calls of `next` will take, in order: with mixup, two for each input.
  void start(std::vector<std::int32_t> sequence, Index epoch = 0);

  /// The gather may still be queued on return. `batch_weight` is as for an Augmenter.
  void next(const Gather& gather, const Slice& slice, const Network& network, double batch_weight = 1);

  /// For a recipe with `test_flip`: the same samples as last time, flipped.
  void mirror(const Gather& gather) const;

  /// Uploads what has been read of the next slice, while the device may still be gathering the last.
  void fetch_ahead();

 private:
  void fetch_until(Index end);

  Device device_;
  const Samples& samples_;
  Index draws_, slice_, ring_;  // Samples for an input, for a slice, and in the ring.
  std::optional<std::uint64_t> alternating_seed_;
  std::optional<Augmenter> augmenter_;
  GatherCall latest_{};
  std::optional<Crop> crop_;
  Buffer values_, truth_, factors_, order_, flips_;
  StoredSamples stored_;
  Index position_ = 0, fetched_ = 0;  // In the sequence.
  std::unique_ptr<Stream> stream_;
};

}  // namespace pragmanet
