#include "train/resident_images.hpp"

#include <numeric>

namespace pragmanet {

ResidentImages::ResidentImages(const Device& device, const Images& images, const Preprocessing& preprocessing)
    : device_(device),
      order_(upload(device, file_order(images.size()))),
      source_{.pixels = images.pixels.data(),
              .labels = images.labels.data(),
              .image_size = images.shape.size(),
              .scale = static_cast<float>(1 / (255 * preprocessing.deviation)),
              .shift = static_cast<float>(-preprocessing.mean / preprocessing.deviation)} {
  if (device.is_host()) return;
  pixels_ = upload(device, images.pixels);
  labels_ = upload(device, images.labels);
  source_.pixels = pixels_.data<std::uint8_t>();
  source_.labels = labels_.data<std::int32_t>();
}

void ResidentImages::set_order(const std::vector<std::int32_t>& order) {
  upload(device_, order_.data(), order);
}

void ResidentImages::gather(Range positions, float* x, std::int32_t* labels) const {
  loops::gather_batch(device_.id, source_, order_.data<std::int32_t>() + positions.begin, positions.size(), x,
                      labels);
}

std::vector<std::int32_t> file_order(Index count) {
  std::vector<std::int32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace pragmanet
