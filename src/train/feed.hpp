#pragma once

#include <memory>
#include <vector>

#include "backend/loops/batch.hpp"
#include "device/memory.hpp"
#include "nn/model.hpp"
#include "nn/network.hpp"
#include "train/stream.hpp"

namespace pragmanet {

/// Brings samples to a network on one device. They lie there whole, as they were stored, or else stream
/// through room for a slice. The host uses `samples` in place.
class Feed {
 public:
  Feed(const Device& device, const Samples& samples, const Model& model, Index slice, bool training);

  /// The samples that the following calls of `next` will take, in order.
  void start(std::vector<std::int32_t> sequence);

  void next(const Slice& slice, const Network& network);

 private:
  Device device_;
  const Samples& samples_;
  Index slice_;
  std::optional<loops::Crop> crop_;
  Buffer values_, truth_, factors_, order_;
  loops::StoredSamples stored_;
  Index position_ = 0;
  std::unique_ptr<Stream> stream_;
};

}  // namespace pragmanet
