#include "data/discovery/packed.hpp"

#include <algorithm>

#include <utility>
#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "data/classes.hpp"
#include "data/discovery/image_finder.hpp"
#include "data/unicode/composed.hpp"

namespace pragmanet {
namespace {

struct Format {
  const char* name;
  Split (*read)(const std::vector<Path>&, const DataRequest&);
  bool is_text = false;
};

constexpr Format kCifar{"CIFAR binaries", read_cifar}, kNpy{"NumPy arrays", read_npy},
    kTable{"tables", read_table, true}, kTfRecords{"TFRecords", read_tfrecords},
    kTokens{"token sequences", read_tokens, true};

/// Text could be anything, so in a folder it must also be named like data. CIFAR has no header at all.
const Format* format_of(const Path& path, const DataRequest& request, bool named_by_user) {
  const std::vector<std::string> words = words_in(path.filename());
  if (has_word(words, {"meta", "names", "readme", "license", "json", "html", "md", "tar", "safetensors"}) &&
      !named_by_user)
    return nullptr;
  if (has_word(words, {"bin"})) return &kCifar;
  if (has_word(words, {"tfrecord", "tfrecords", "tfrec"})) return &kTfRecords;
  std::string start(12, '\0');
  start.resize(InputFile(path).read_some(start.data(), std::ssize(start)));
  if (start.starts_with("\x93NUMPY") || has_word(words, {"npy", "npz"})) return &kNpy;
  if (start.size() == 12 && start.substr(4, 4) == std::string(4, '\0') &&
      start.substr(0, 2) != std::string(2, '\0'))
    return &kTfRecords;
  const bool text = std::ranges::none_of(start, [](unsigned char letter) { return letter < '\t'; }) &&
                    !start.starts_with("\xff\xd8");
  if (has_word(words, {"csv", "tsv", "tab", "txt", "tokens"}) ||
      (named_by_user && text && !start.starts_with("\x89PNG"))) {
    return request.vocabulary > 0 && !has_word(words, {"csv"}) ? &kTokens : &kTable;
  }
  return nullptr;
}

struct Files {
  const Format* format = nullptr;
  BySplit<std::vector<Path>> splits;
  std::vector<Path> unnamed;

  /// It belongs to the split that `name` speaks of.
  void add(const Path& path, const Path& name) {
    const std::vector<std::string> words = words_in(name);
    std::vector<SplitName> named = splits_in(words);
    if (named.empty() && format == &kCifar && has_word(words, {"data"})) named = {SplitName::train};
    if (named.size() > 1 && named.front() == SplitName::train)
      throw Error("the name of {} speaks of two splits; rename it", path.string());
    (named.empty() ? unnamed : splits[named.back()]).push_back(path);
  }

  /// An array in an .npz file goes by its own name if that has a split, and otherwise by the file's.
  void add_arrays(const Path& archive, const Path& name) {
    for (const Path& member : members_of(archive)) {
      const std::vector<std::string> words = words_in(member.filename());
      if (has_word(words, {"npy"}) && !has_word(words, {"names", "classes", "meta"}))
        add(member, splits_in(words).empty() ? name : member.filename());
    }
  }
};

bool is_npz(const Path& path) { return lower_case(path.extension()) == ".npz"; }

Files files_in(const Path& folder, const DataRequest& request) {
  Files found;
  for (const Path& path : visible_files(folder, 1)) {
    const Format* format = format_of(path, request, false);
    // Text beside binary files only describes them.
    if (!format || (format->is_text && found.format && found.format != format)) continue;
    if (found.format && found.format != format && !found.format->is_text) {
      throw Error("{} holds both {} and {}; give each a folder of its own", folder.string(),
                  found.format->name, format->name);
    }
    if (found.format != format) found = {format};
    const Path name = path.lexically_relative(folder);
    is_npz(path) ? found.add_arrays(path, name) : found.add(path, name);
  }
  return found;
}

/// Files of no split count only if no other is for training.
Files find_files(const Path& root, const DataRequest& request) {
  Files found;
  if (std::filesystem::is_directory(root)) {
    found = files_in(root, request);
  } else if (std::filesystem::is_regular_file(root)) {
    found.format = format_of(root, request, true);
    is_npz(root) ? found.add_arrays(root, "") : found.add(root, "");
  }
  if (!found.splits.train.empty() && !found.unnamed.empty()) {
    notice(fmt::format("ignored {} that no split is named in, such as {}",
                       counted(std::ssize(found.unnamed), "file"), found.unnamed.front().string()));
    found.unnamed.clear();
  }
  return found;
}

std::vector<std::string> name_classes(const Split& split, const DataRequest& request) {
  const std::string source = split.samples.source.string();
  std::vector<std::string> names = split.class_names;
  if (names.empty()) {
    std::ranges::transform(split.label_names, std::back_inserter(names), composed);
    sort_class_names(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    const auto lowest = parse_number<Index>(names.front()), highest = parse_number<Index>(names.back());
    const bool numbers = std::ranges::all_of(
        names, [](const std::string& name) { return parse_number<Index>(name).has_value(); });
    // Numbers as far apart as postcodes are names, and leave no room for the classes between.
    const Index most =
        std::min(std::max({Index{1000}, 10 * std::ssize(names), request.outputs}), limits::kExtent);
    if (numbers && lowest >= request.label_offset && *highest - request.label_offset < most) {
      names = numbered_classes(std::max(*highest + 1 - request.label_offset, request.outputs),
                               request.label_offset);
    }
  }
  for (const std::string& name : names) {
    if (!is_utf8(name)) throw Error("{} has a label that is not UTF-8; save it in that encoding", source);
    if (const auto number = parse_number<double>(name); number && !parse_number<Index>(name)) {
      throw Error("{} has the label {}, and a class is a name or a whole number; is --label the right one?",
                  source, name);
    }
  }
  if (request.outputs > 0 && request.outputs != std::ssize(names)) {
    throw Error("{} has {}, but the model has {}; --classes auto gives trained weights a new last layer",
                source, counted(std::ssize(names), "class"), counted(request.outputs, "output"));
  }
  return names;
}

/// Turns positions in the split's own labels into classes.
void assign_classes(Split& split, const std::vector<std::string>& names, std::optional<Index> first) {
  const ClassFinder find_class(names, first);
  std::vector<std::int32_t> classes;
  for (const std::string& label : split.label_names) {
    const std::string& name = split.class_names.empty() ? label : split.class_names[std::stoul(label)];
    const std::optional<std::int32_t> found = find_class(name);
    if (!found)
      throw Error("{} has the label '{}', but the classes are: {}{}", split.samples.source.string(), name,
                  listed(names), find_class.advice(name));
    classes.push_back(*found);
  }
  for (std::int32_t& label : split.samples.labels) label = classes[label];
}

void take_subset(Samples& samples, Index count) {
  if (count == DataRequest::kAll || samples.count == 0) return;
  keep_only(samples,
            choose_subset(samples.labels.empty() ? std::vector<std::int32_t>(samples.count) : samples.labels,
                          count, samples.source));
}

}  // namespace

Samples with_classes(Split split, const DataRequest& request, DataSet& data) {
  if (request.task == Task::classification) {
    if (data.class_names.empty()) data.class_names = name_classes(split, request);
    assign_classes(split, data.class_names,
                   request.numbers_are_positions ? std::optional(request.label_offset) : std::nullopt);
  }
  return std::move(split.samples);
}

std::optional<DataSet> load_packed(const Path& root, const DataRequest& request) {
  Files files = find_files(root, request);
  if (!files.format) return std::nullopt;
  const std::vector<Path>& training = files.splits.train.empty() ? files.unnamed : files.splits.train;
  DataSet data{fmt::format("{} in {}", files.format->name, root.string()), request.class_names};
  DataRequest next = request;  // Each split must be like the first.
  next.numbers_are_positions |= !files.format->is_text;
  const auto load = [&](const std::vector<Path>& paths) {
    if (paths.empty()) throw Error("{} has no {} for training", root.string(), files.format->name);
    Split split = files.format->read(paths, next);
    if (next.headings.inputs.empty()) data.headings = next.headings = split.headings;
    if (std::exchange(next.any_size, false)) next.shape = next.picture = split.samples.shape;
    if (data.train.count > 0 && split.samples.shape != data.train.shape) {
      throw Error("{} has samples of {}, but {} of {}", data.train.source.string(),
                  to_string(data.train.shape), split.samples.source.string(), to_string(split.samples.shape));
    }
    return with_classes(std::move(split), next, data);
  };
  data.headings = request.headings;
  if (request.train != 0) data.train = load(training);

  std::string why_no_test = "there is no test set";
  try {
    if (request.test != 0 && !files.splits.test.empty()) data.test = load(files.splits.test);
  } catch (const Unlabelled&) {
    if (training.empty() && files.splits.validation.empty()) throw;
    why_no_test = files.splits.test.front().string() + " has no answers";
    if (!files.splits.validation.empty()) notice(why_no_test + ", so the validation set is tested on");
  }
  if (request.test != 0 && !files.splits.validation.empty()) {
    if (data.test.count == 0) {
      data.test = load(files.splits.validation);
    } else if (request.wants_validation()) {
      data.validation = load(files.splits.validation);
    }
  }
  if (request.test != 0 && data.test.count == 0) {
    if (request.train == 0) data.train = load(training);
    if (request.train == 0 && files.splits.train.empty()) {
      data.test = std::move(data.train);  // Nothing says that it was trained on.
    } else {
      data.test = split_off(data.train, 0.1, request.seed);
      announce_hold_out(why_no_test, data.train.source);
    }
    if (request.train == 0) data.train = {};
  }
  take_subset(data.train, request.train);
  take_subset(data.test, request.test);
  return data;
}

}  // namespace pragmanet
