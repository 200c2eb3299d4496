#pragma once

#include <memory>
#include <vector>

#include "backend/planner.hpp"
#include "device/memory.hpp"
#include "nn/model.hpp"
#include "nn/network.hpp"
#include "train/replicas/stream.hpp"

namespace pragmanet {

/// Brings samples to a network on one device. They lie there whole, as they were stored, or else stream
/// through a ring, which on a GPU has room for two slices. The host uses `samples` in place.
class Feed {
 public:
  Feed(const Device& device, const Samples& samples, const Model& model, Index slice, bool training);

  /// The samples that the following calls of `next` will take, in order.
  void start(std::vector<std::int32_t> sequence);

  /// The gather may still be queued on return.
  void next(const Planned<StepKernel<GatherCall>>& gather, const Slice& slice, const Network& network);

  /// Uploads what has been read of the next slice, while the device may still be gathering the last.
  void fetch_ahead();

 private:
  void fetch_until(Index end);

  Device device_;
  const Samples& samples_;
  Index slice_, ring_;
  std::optional<Crop> crop_;
  Buffer values_, truth_, factors_, order_;
  StoredSamples stored_;
  Index position_ = 0, fetched_ = 0;  // In the sequence.
  std::unique_ptr<Stream> stream_;
};

}  // namespace pragmanet
