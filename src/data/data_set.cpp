#include "data/data_set.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "data/classes.hpp"
#include "data/folders.hpp"
#include "data/idx.hpp"
#include "data/packed.hpp"
#include "data/synthetic.hpp"

namespace pragmanet {
namespace {

constexpr const char* kDefaultRoot = "MNIST";
constexpr const char* kFashionRoot = "/usr/share/datasets/fashion-mnist";
constexpr double kMostResidentBytes = 8e9;  // It must fit beside the model on a GPU too.

std::optional<DataSet> load_from(const Path& root, const DataRequest& request) {
  const bool folder = std::filesystem::is_directory(root);
  if (folder && has_split_folders(root) && has_split_pictures(root)) return load_folders(root, request);
  for (const Path& place : {root, root / "raw"}) {  // torchvision downloads into raw/.
    if (folder && has_idx_files(place)) return load_idx(place, request);
  }
  if (folder && !has_split_folders(root) && has_class_folders(root)) return load_folders(root, request);
  if (auto packed = load_packed(root, request)) return packed;
  return folder && has_split_folders(root) ? std::optional(load_folders(root, request)) : std::nullopt;
}

DataSet find_and_load(const DataRequest& request) {
  if (request.files) return load_named(*request.files, request);
  const Path root = request.root.value_or(kDefaultRoot);
  if (root == "synthetic") return synthetic_data(request);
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
    throw Error(
        "{} is no table, .npy, TFRecord or CIFAR file; for pictures or IDX files, --data takes their folder",
        root.string());
  }
  throw Error(
      "{} holds no data: it has no train/<class>/ folders of images, no table, .npy, TFRecord or CIFAR file, "
      "and no {}",
      root.string(), idx_names_tried("train", "images"));
}

/// Swaps each image's rows and columns.
void transpose(Samples& images) {
  if (images.count == 0) return;
  if (images.is_streamed()) bring_into_memory(images);
  const Index height = images.shape.height, width = images.shape.width,
              pixel = images.shape.channels * size_of(images.element);
  std::vector<std::uint8_t> stored(height * width * pixel);
  for (Index n = 0; n < images.count * images.shape.depth; ++n) {
    std::uint8_t* image = &images.values[n * stored.size()];
    std::copy_n(image, stored.size(), stored.begin());
    for (Index row = 0; row < height; ++row) {
      for (Index column = 0; column < width; ++column)
        std::copy_n(&stored[(row * width + column) * pixel], pixel, image + (column * height + row) * pixel);
    }
  }
  std::swap(images.shape.height, images.shape.width);
}

void require_truth(Samples& samples, const DataRequest& request) {
  if (request.task != Task::classification) samples.labels.clear();
  if (request.task == Task::regression && samples.target_size != request.outputs) {
    throw Error("the model predicts {}, but a sample of {} has {}", counted(request.outputs, "number"),
                samples.source.string(),
                samples.target_size == 0 ? "only a class" : counted(samples.target_size, "target"));
  }
}

}  // namespace

DataSet load_data(const DataRequest& request) {
  DataRequest as_stored = request;
  for (Shape* shape : {&as_stored.shape, &as_stored.picture}) {
    if (request.transpose) std::swap(shape->height, shape->width);
  }
  DataSet data = find_and_load(as_stored);
  const bool resident = stays_in_memory(data.train.whole_bytes() + data.test.whole_bytes(), request);
  for (Samples* samples : {&data.test, &data.train}) {
    if (samples->count == 0) continue;
    if (request.transpose) transpose(*samples);
    if (resident && samples->is_streamed()) bring_into_memory(*samples);
    if (request.stream && !samples->is_streamed()) stream_from_memory(*samples);
    require_truth(*samples, request);
  }
  if (request.task != Task::classification) data.class_names.clear();
  if (request.train == DataRequest::kAll)
    point_out_odd_classes(data.class_names, data.train.labels, data.train.source);
  if (request.validation > 0 && data.train.count > 0)
    data.validation = split_off(data.train, request.validation, request.seed + 1);
  if (data.train.is_streamed() && !request.stream) {
    notice(fmt::format("the data would take {} of memory, so it is streamed",
                       byte_size(data.train.whole_bytes() + data.test.whole_bytes())));
  }
  if (!data.train.runs.empty())
    notice(
        "a gzip file is streamed in its own order, so only the files are shuffled; unpack them to shuffle "
        "every sample");
  return data;
}

bool stays_in_memory(double bytes, const DataRequest& request) {
  return !request.stream && bytes <= std::min(kMostResidentBytes, request.memory / 2);
}

void require_no_tokens(Index vocabulary, const std::string& place) {
  if (vocabulary > 0) throw Error("{} holds images, but the model reads tokens", place);
}

Shape fit_shape(const Shape& found, const DataRequest& request, const std::string& place) {
  if (request.any_size && (found.size() == 0 || found.size() > limits::kExtent)) {
    throw Error("{} holds samples of {}, and the limit for a list is 1 to {}", place,
                counted(found.size(), "number"), limits::kExtent);
  }
  if (request.any_size) return {found.size()};
  const bool flat = found.pixels() == 1 || request.shape.pixels() == 1;
  if (found == request.shape || (flat && found.size() == request.shape.size())) return request.shape;
  if (found == request.picture) return found;
  throw Error(
      "{} holds {}, but the model takes {}", place,
      found.pixels() == 1 ? "samples of " + counted(found.size(), "number") : "images of " + to_string(found),
      to_string(request.shape));
}

}  // namespace pragmanet
