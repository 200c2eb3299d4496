#pragma once

#include <vector>

#include "backend/loops/batch.hpp"
#include "data/data_set.hpp"
#include "device/memory.hpp"
#include "nn/model.hpp"

namespace pragmanet {

/// Images on a device, still as bytes, and the order in which they are taken. The host uses `images` in
/// place.
class ResidentImages {
 public:
  ResidentImages(const Device& device, const Images& images, const Preprocessing& preprocessing);

  void set_order(const std::vector<std::int32_t>& order);

  /// Fills a network's input with the images at these positions of the order.
  void gather(Range positions, float* x, std::int32_t* labels) const;

 private:
  Device device_;
  Buffer pixels_, labels_, order_;
  loops::ImageSource source_;
};

/// 0 to count - 1.
std::vector<std::int32_t> file_order(Index count);

}  // namespace pragmanet
