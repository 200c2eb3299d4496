#include "data/data_set.hpp"

#include <algorithm>
#include <limits>

#include "core/error.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "data/folders.hpp"
#include "data/idx.hpp"
#include "device/host.hpp"

namespace pragmanet {
namespace {

constexpr const char* kDefaultRoot = "MNIST";
constexpr const char* kFashionRoot = "/usr/share/datasets/fashion-mnist";

std::optional<DataSet> load_from(const Path& root, const DataRequest& request) {
  if (!std::filesystem::is_directory(root)) return std::nullopt;
  if (has_split_folders(root)) return load_folders(root, request);
  for (const Path& folder : {root, root / "raw"}) {  // torchvision downloads into raw/.
    if (has_idx_files(folder)) return load_idx(folder, request);
  }
  if (has_class_folders(root)) return load_folders(root, request);
  return std::nullopt;
}

DataSet find_and_load(const DataRequest& request) {
  const Path root = request.root.value_or(kDefaultRoot);
  if (auto data = load_from(root, request)) return std::move(*data);
  if (!request.root) {
    if (!has_idx_files(kFashionRoot)) {
      throw Error("{}/ holds no data; run scripts/get_mnist.sh, or name a data set with --data",
                  kDefaultRoot);
    }
    notice(
        fmt::format("{}/ holds no data, so Fashion-MNIST is used (scripts/get_mnist.sh fetches the digits)",
                    kDefaultRoot));
    return load_idx(kFashionRoot, request);
  }
  if (!std::filesystem::exists(root)) throw Error("the data folder {} does not exist", root.string());
  if (!std::filesystem::is_directory(root)) {
    throw Error("{} is a file; --data takes the folder that holds a data set", root.string());
  }
  throw Error("{} holds no data: it has no train/<class>/ folders of images, and no {}", root.string(),
              idx_names_tried("train", "images"));
}

/// Swaps each image's rows and columns.
void transpose(Images& images) {
  const auto [channels, height, width] = images.shape;
  std::vector<std::uint8_t> stored(images.shape.size());
  for (Index n = 0; n < images.size(); ++n) {
    std::uint8_t* image = &images.pixels[n * images.shape.size()];
    std::copy_n(image, stored.size(), stored.begin());
    for (Index row = 0; row < height; ++row) {
      for (Index column = 0; column < width; ++column) {
        std::copy_n(&stored[(row * width + column) * channels], channels,
                    image + (column * height + row) * channels);
      }
    }
  }
  std::swap(images.shape.height, images.shape.width);
}

}  // namespace

DataSet load_data(const DataRequest& request) {
  DataRequest as_stored = request;
  if (request.transpose) std::swap(as_stored.shape.height, as_stored.shape.width);
  DataSet data = find_and_load(as_stored);
  if (request.transpose) {
    transpose(data.train);
    transpose(data.test);
  }
  return data;
}

Images generate_images(const Shape& shape, Index count, Index classes, std::uint64_t seed) {
  Images images = allocate_images(shape, count);
  const Random pixels(seed, Random::Purpose::generated_data, 0),
      labels(seed, Random::Purpose::generated_data, 1);
  for (Index i = 0; i < std::ssize(images.pixels); ++i)
    images.pixels[i] = static_cast<std::uint8_t>(pixels.bits(i));
  for (Index n = 0; n < count; ++n) images.labels[n] = static_cast<std::int32_t>(labels.below(classes, n));
  return images;
}

Images allocate_images(const Shape& shape, Index count) {
  constexpr Index kMostImages = std::numeric_limits<std::int32_t>::max();
  const double bytes_each =
      shape.size() + 3.0 * sizeof(std::int32_t);  // With a label, and two epochs' orders.
  require_host_memory(bytes_each * count,
                      fmt::format("holding {} of {}", counted(count, "image"), to_string(shape)));
  if (count > kMostImages) throw Error("{} images are more than the limit of {}", count, kMostImages);
  return {shape, std::vector<std::uint8_t>(count * shape.size()), std::vector<std::int32_t>(count), {}};
}

}  // namespace pragmanet
