#include "data/formats/idx_file.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <regex>

#include "core/checksum.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "data/classes.hpp"

namespace pragmanet {
namespace {

/// Keyed by split and content: "train-images". EMNIST's names have a prefix, and say "test" for "t10k".
using IdxPaths = std::map<std::string, Path>;

IdxPaths find_files(const Path& folder) {
  static const std::regex name_pattern(R"(([^.].*)?(train|t10k|test)-(images|labels)[-.]idx\d-ubyte(\.gz)?)");
  std::vector<Path> files;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder, missing)) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  std::ranges::sort(files);  // An unpacked copy comes before its .gz.
  IdxPaths paths;
  std::string prefix;
  for (const Path& file : files) {
    const std::string name = lower_case(file.filename());
    std::smatch parts;
    if (!std::regex_match(name, parts, name_pattern)) continue;
    if (!paths.empty() && parts[1] != prefix) {
      throw Error("{} holds more than one data set ({} and {}); give each a folder of its own",
                  folder.string(), paths.begin()->second.filename().string(), file.filename().string());
    }
    prefix = parts[1];
    paths.emplace((parts[2] == "train" ? "train-" : "t10k-") + parts[3].str(), file);
  }
  return paths;
}

struct IdxSplit {
  Path images, labels;
  std::vector<std::uint8_t> raw_labels;
};

IdxSplit open_split(const Path& images, const Path& labels) {
  IdxSplit opened{images, labels, {}};
  IdxFile file(opened.labels);
  if (file.extents().size() != 1) {
    throw Error("{} should be a list of labels, but has {} dimensions", opened.labels.string(),
                file.extents().size());
  }
  if (file.extents()[0] == 0) throw Error("{} holds no labels", opened.labels.string());
  require_room_to_index(file.extents()[0], opened.labels);
  opened.raw_labels.resize(file.extents()[0]);
  file.read(opened.raw_labels);
  file.finish();
  return opened;
}

/// Well-known sets are told by the checksum of their labels, wherever they lie.
std::string recognise(const IdxSplit& split) {
  switch (checksum(split.raw_labels)) {
    case 0xba07e8ef:
    case 0xee8604d9: return "MNIST";
    case 0x2ed6e46a:
    case 0x242bc73f: return "Fashion-MNIST";
    default: return "";
  }
}

std::vector<std::string> name_classes(const IdxSplit& split, const DataRequest& request) {
  const auto [lowest, highest] = std::ranges::minmax(split.raw_labels);
  const Index first = request.label_offset, needed = highest - first + 1;
  const std::string range =
      fmt::format("the labels in {} run from {} to {}", split.labels.string(), lowest, highest);
  const std::string advice = fmt::format("if the first class is {0}, give --label-offset {0}", lowest);
  if (lowest < first) throw Error("{}, but --label-offset says that they start at {}", range, first);
  if (request.outputs > 0 && needed > request.outputs) {
    throw Error("{}, but the model's {} outputs stand for {} to {}; {}", range, request.outputs, first,
                first + request.outputs - 1, lowest > first ? advice : "widen its last layer");
  }
  if (lowest > first) notice(fmt::format("{}, so class {} has no images; {}", range, first, advice));
  const Index count = std::max(needed, request.outputs);
  if (recognise(split) == "Fashion-MNIST" && count == 10) {
    return {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
            "Sandal",      "Shirt",   "Sneaker",  "Bag",   "Ankle boot"};
  }
  return numbered_classes(count, first);
}

std::vector<std::int32_t> classes_of(const IdxSplit& split, const std::vector<std::string>& names,
                                     Index first) {
  const ClassFinder find_class(names, first);
  std::array<std::optional<std::int32_t>, 256> class_of;
  for (std::size_t label = 0; label < class_of.size(); ++label) {
    class_of[label] = find_class(std::to_string(label));
  }
  std::vector<std::int32_t> classes;
  for (const std::uint8_t label : split.raw_labels) {
    const std::optional<std::int32_t> found = class_of[label];
    if (!found) {
      throw Error("{} has the label {}, but the classes are: {}", split.labels.string(), label,
                  listed(names));
    }
    classes.push_back(*found);
  }
  return classes;
}

Shape image_shape(const IdxFile& file, const Path& path) {
  const std::vector<Index>& extents = file.extents();
  if (extents.size() != 3 && extents.size() != 4)
    throw Error("{} should hold images, in 3 or 4 dimensions, but has {}", path.string(), extents.size());
  const Shape shape{extents.size() == 4 ? extents[3] : 1, extents[1], extents[2]};
  if (shape.volume() == 0 || shape.volume() > limits::kSample)
    throw Error("{} holds images of {}, and the limit is 1 to 2^30 elements", path.string(),
                to_string(shape));
  return shape;
}

Samples load_split(const IdxSplit& split, Index count, const std::vector<std::string>& names,
                   const DataRequest& request) {
  IdxFile file(split.images);
  const std::vector<Index>& extents = file.extents();
  const Shape stored = image_shape(file, split.images);
  if (extents[0] != std::ssize(split.raw_labels)) {
    throw Error("{} holds {}, but {} holds {}", split.images.string(), counted(extents[0], "image"),
                split.labels.string(), counted(std::ssize(split.raw_labels), "label"));
  }
  require_no_tokens(request.vocabulary, split.images.string());
  const Shape shape = fit_shape(stored, request, split.images.string());
  const std::vector<std::int32_t> classes = classes_of(split, names, request.label_offset);
  const std::vector<Index> chosen = choose_subset(classes, count, split.images);
  Samples images = allocate_samples(shape, Element::uint8, std::ssize(chosen), 0, split.images);
  images.labels.resize(images.count);
  std::vector<std::uint8_t> unwanted(shape.size());
  for (Index n = 0, kept = 0; n < extents[0]; ++n) {
    if (kept < images.count && chosen[kept] == n) {
      file.read(std::span(images.values).subspan(kept * shape.size(), shape.size()));
      images.labels[kept++] = classes[n];
    } else {
      file.read(unwanted);
    }
  }
  file.finish();
  return images;
}

}  // namespace

bool has_idx_files(const Path& folder) { return !find_files(folder).empty(); }

Shape idx_image_shape(const Path& images) { return image_shape(IdxFile(images), images); }

Samples load_idx_pair(const Path& images, const Path& labels, Index count, DataRequest request,
                      DataSet& data) {
  if (request.task != Task::classification) request.outputs = 0;
  const IdxSplit split = open_split(images, labels);
  if (const std::string known = recognise(split); !known.empty())
    data.name = fmt::format("{} in {}", known, folder_of(images));
  if (data.class_names.empty()) data.class_names = name_classes(split, request);
  return load_split(split, count, data.class_names, request);
}

DataSet load_idx(const Path& folder, const DataRequest& request) {
  const IdxPaths paths = find_files(folder);
  DataSet data{"IDX files in " + folder.string(), request.class_names, {}, {}};
  const auto path_of = [&](const std::string& split, const std::string& content) {
    const auto found = paths.find(split + "-" + content);
    if (found == paths.end()) throw Error("{} has no {}", folder.string(), idx_names_tried(split, content));
    return found->second;
  };
  const auto load = [&](const std::string& split, Index count) {
    const Path images = path_of(split, "images");
    return load_idx_pair(images, path_of(split, "labels"), count, request, data);
  };
  if (request.train != 0) data.train = load("train", request.train);
  if (request.test != 0) data.test = load("t10k", request.test);
  return data;
}

std::string idx_names_tried(const std::string& split, const std::string& content) {
  return fmt::format("{0}-{1}-idx{2}-ubyte or {0}-{1}.idx{2}-ubyte, with or without .gz", split, content,
                     content == "images" ? 3 : 1);
}

}  // namespace pragmanet
