#include "data/data_set.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "data/classes.hpp"
#include "data/discovery/packed.hpp"
#include "data/discovery/picture_layout.hpp"
#include "data/discovery/tags.hpp"
#include "data/formats/idx_file.hpp"
#include "data/masks.hpp"
#include "data/scale.hpp"
#include "data/survey.hpp"

namespace pragmanet {
namespace {

constexpr const char* kDefaultRoot = "MNIST";
constexpr const char* kFashionRoot = "/usr/share/datasets/fashion-mnist";
constexpr double kMostResidentBytes = 8e9;  // It must fit beside the model on a GPU too.

std::optional<DataSet> load_masked(const Path& root, const DataRequest& request) {
  if (auto data = std::filesystem::is_directory(root) ? load_masked_pictures(root, request) : std::nullopt)
    return data;
  if (auto data = load_packed(root, request)) return data;
  throw Error(
      "{0} holds no masks: they belong in {0}/masks/, beside {0}/images/; or in arrays named like x_train "
      "and y_train",
      root.string());
}

std::optional<DataSet> load_from(const Path& root, const DataRequest& request) {
  if (request.task == Task::segmentation) return load_masked(root, request);
  if (!std::filesystem::is_directory(root)) return load_packed(root, request);
  const std::optional<PictureLayout> pictures = find_picture_layout(root);
  if (pictures && pictures->has_splits) return load_folders(*pictures, request);
  for (const Path& place : {root, root / "raw"}) {  // torchvision downloads into raw/.
    if (has_idx_files(place)) return load_idx(place, request);
  }
  return pictures ? load_folders(*pictures, request) : load_packed(root, request);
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
        "{} is no table, NumPy, TFRecord or CIFAR file; for pictures or IDX files, --data takes their folder",
        root.string());
  }
  require_no_empty_split(root);
  throw Error(
      "{} holds no data: it has no folder of pictures for each class, no list of labels, no table, NumPy, "
      "TFRecord or CIFAR file, and no {}",
      root.string(), idx_names_tried("train", "images"));
}

/// Leaves the samples in memory, or streamed and surveyed.
void settle(Samples& samples, bool resident, const DataRequest& request) {
  if (resident && samples.is_streamed()) bring_into_memory(samples);
  if (request.stream && !samples.is_streamed()) stream_from_memory(samples);
  if (samples.is_streamed() && request.root != "synthetic") survey(samples, request.ranks);
}

/// Where nothing else prints it.
void announce_open_scale(const Samples& samples, const DataRequest& request) {
  if (request.scale.kind != Scale::Kind::open || samples.scale == 1 || samples.element == Element::uint8)
    return;
  notice(fmt::format("the model has no scale of its own, so {} is divided by {}; --scale changes that",
                     samples.source.string(), samples.scale));
}

void hold_out_validation(DataSet& data, const DataRequest& request) {
  if (request.validation == 0 || data.train.count == 0) return;
  // A run whose checkpoint has no scale began by holding out a share, whatever splits there were.
  if (data.validation.count == 0 || request.scale.kind == Scale::Kind::by_type) {
    data.validation = split_off(data.train, request.validation, request.seed + 1);
  } else {
    notice(fmt::format("{} is the validation set, so no training samples are held out",
                       data.validation.source.string()));
  }
}

void require_truth(Samples& samples, const DataRequest& request) {
  if (request.task != Task::classification) samples.labels.clear();
  if (request.task == Task::segmentation &&
      (samples.target_size != request.mask.size() || request.transpose)) {
    throw Error("the model takes masks of {}, as they are stored, but a sample of {} has {}",
                to_string(request.mask), samples.source.string(), counted(samples.target_size, "target"));
  }
  if (request.task == Task::tagging) require_chances(samples);
  if (has_targets(request.task) && samples.target_size != request.outputs) {
    throw Error("the model predicts {}, but a sample of {} has {}", counted(request.outputs, "number"),
                samples.source.string(),
                samples.target_size == 0 ? "only a class" : counted(samples.target_size, "target"));
  }
}

/// Arrays number their classes, and a table has its headings. Returns how many there must be.
Index name_tags(DataSet& data, const DataRequest& request) {
  const Samples& first = data.train.count > 0 ? data.train : data.test;
  if (first.target_size == 0)
    throw Error("binary_cross_entropy takes a 0 or 1 for each class, but a sample of {} has only a class",
                first.source.string());
  if (data.class_names.empty()) {
    data.class_names = std::ssize(data.headings.answers) == first.target_size
                           ? data.headings.answers
                           : numbered_classes(first.target_size);
  }
  return request.outputs > 0 ? request.outputs : first.target_size;
}

}  // namespace

DataSet load_data(const DataRequest& request) {
  DataRequest as_stored = request;
  for (Shape* shape : {&as_stored.shape, &as_stored.picture}) {
    if (request.transpose) std::swap(shape->height, shape->width);
  }
  DataSet data = find_and_load(as_stored);
  const double bytes = data.train.whole_bytes() + data.validation.whole_bytes() + data.test.whole_bytes();
  const bool resident = stays_in_memory(bytes, request);
  if (!resident && !request.stream && data.train.is_streamed())
    notice(fmt::format("the data would take {} of memory, so it is streamed", byte_size(bytes)));
  DataRequest sized = request;
  if (request.task == Task::tagging) sized.outputs = name_tags(data, request);
  for (Samples* samples : {&data.test, &data.validation, &data.train}) {
    if (samples->count == 0) continue;
    if (request.transpose) transpose(*samples);
    require_truth(*samples, sized);
    settle(*samples, resident, request);
  }
  const bool noise = request.root == "synthetic" && request.scale.kind != Scale::Kind::fixed;
  Samples& first = data.train.count > 0 ? data.train : data.test;
  data.scale = apply_scale(noise ? Scale{} : request.scale, request.shape, first);
  if (request.train == 0) announce_open_scale(first, request);
  for (Samples* samples : {&data.validation, &data.test}) {
    if (samples->count > 0 && samples != &first) apply_scale(data.scale, request.shape, *samples);
  }
  if (request.task != Task::classification && request.task != Task::tagging) data.class_names.clear();
  if (request.task == Task::segmentation) count_mask_classes(data, request);
  if (request.train == DataRequest::kAll && request.task == Task::classification)
    point_out_odd_classes(data.class_names, data.train.labels, data.train.source);
  hold_out_validation(data, request);
  return data;
}

void prepare_for_prediction(Samples& samples, const DataRequest& request) {
  if (samples.is_streamed()) settle(samples, stays_in_memory(samples.whole_bytes(), request), request);
  // A few pictures can't tell their scale, but their format can.
  const bool by_format = request.scale.kind == Scale::Kind::open && samples.white == 255;
  apply_scale(by_format ? Scale{Scale::Kind::fixed, 255} : request.scale, request.shape, samples);
  announce_open_scale(samples, request);
}

std::string input_line(const DataSet& data) {
  const auto& [inputs, answers] = data.headings;
  return fmt::format("input: {}{}{}", inputs.empty() ? "values" : "the columns " + listed(inputs),
                     data.train.scale == 1 ? ", unscaled" : fmt::format(" / {}", data.train.scale),
                     answers.empty() ? "" : "; answer: " + listed(answers));
}

void adopt_class_order(DataSet& data, const std::vector<std::string>& names) {
  if (names.size() != data.class_names.size()) return;
  const ClassFinder find_class(names);
  std::vector<std::int32_t> places;
  for (const std::string& name : data.class_names) {
    const std::optional<std::int32_t> place = find_class(name);
    if (!place) return;
    places.push_back(*place);
  }
  for (Samples* samples : {&data.train, &data.validation, &data.test}) {
    for (std::int32_t& label : samples->labels) label = places[label];
    if (samples->labels.empty() && samples->target_size == std::ssize(places)) reorder_tags(*samples, places);
  }
  data.class_names = names;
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
