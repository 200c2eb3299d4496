#include "data/packed.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "data/classes.hpp"
#include "data/image_finder.hpp"

namespace pragmanet {
namespace {

struct Format {
  const char* name;
  Split (*read)(const std::vector<Path>&, const DataRequest&);
};

constexpr Format kCifar{"CIFAR binaries", read_cifar}, kNpy{"NumPy arrays", read_npy},
    kTable{"tables", read_table}, kTfRecords{"TFRecords", read_tfrecords},
    kTokens{"token sequences", read_tokens};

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
  if (start.starts_with("\x93NUMPY") || has_word(words, {"npy"})) return &kNpy;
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
  std::vector<Path> train, test, validation;
};

/// A file belongs to the split that it, or the folder that it lies in, is named after. Files of no split
/// count only if no other is for training.
Files find_files(const Path& root, const DataRequest& request) {
  Files found;
  if (!std::filesystem::is_directory(root))
    return {std::filesystem::is_regular_file(root) ? format_of(root, request, true) : nullptr, {root}};
  std::vector<Path> unnamed;
  for (const Path& path : visible_files(root, 1)) {
    const Format* format = format_of(path, request, false);
    if (!format) continue;
    const std::vector<std::string> words = words_in(path.lexically_relative(root));
    const bool test = has_word(words, {"test", "testing"}),
               validation = has_word(words, {"val", "valid", "validation", "dev"});
    const bool train =
        has_word(words, {"train", "training"}) || (format == &kCifar && has_word(words, {"data"}));
    if ((format == &kTable || format == &kTokens) && found.format && found.format != format) continue;
    if (found.format == &kTable || found.format == &kTokens) {
      if (found.format != format)
        found = {}, unnamed.clear();  // Text beside binary files only describes them.
    } else if (found.format && found.format != format) {
      throw Error("{} holds both {} and {}; give each a folder of its own", root.string(), found.format->name,
                  format->name);
    }
    if (train && (test || validation))
      throw Error("the name of {} speaks of two splits; rename it", path.string());
    found.format = format;
    (test ? found.test : validation ? found.validation : train ? found.train : unnamed).push_back(path);
  }
  if (found.train.empty()) {
    found.train = unnamed;
  } else if (!unnamed.empty()) {
    notice(fmt::format("ignored {} that no split is named in, such as {}",
                       counted(std::ssize(unnamed), "file"), unnamed.front().string()));
  }
  if (found.test.empty()) found.test = found.validation;
  return found;
}

std::vector<std::string> name_classes(const Split& split, const DataRequest& request) {
  const std::string source = split.samples.source.string();
  std::vector<std::string> names = split.class_names;
  if (names.empty()) {
    names = split.label_names;
    sort_class_names(names);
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
    throw Error("{} has {}, but the model has {}", source, counted(std::ssize(names), "class"),
                counted(request.outputs, "output"));
  }
  return names;
}

/// Turns positions in the split's own labels into classes.
void assign_classes(Split& split, const std::vector<std::string>& names, Index first) {
  const ClassFinder find_class(names, first);
  std::vector<std::int32_t> classes;
  for (const std::string& label : split.label_names) {
    const std::string& name = split.class_names.empty() ? label : split.class_names[std::stoul(label)];
    const std::optional<std::int32_t> found = find_class(name);
    if (!found)
      throw Error("{} has the label '{}', but the classes are: {}", split.samples.source.string(), name,
                  listed(names));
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

std::vector<std::string> words_in(const std::string& name) {
  std::string plain = lower_case(name);
  std::ranges::replace_if(plain, [](unsigned char letter) { return !std::isalpha(letter); }, ' ');
  return split(plain, ' ');
}

bool has_word(const std::vector<std::string>& words, std::initializer_list<const char*> wanted) {
  return std::ranges::find_first_of(words, wanted) != words.end();
}

Samples with_classes(Split split, const DataRequest& request, DataSet& data) {
  if (request.task == Task::classification) {
    if (data.class_names.empty()) data.class_names = name_classes(split, request);
    assign_classes(split, data.class_names, request.label_offset);
  }
  return std::move(split.samples);
}

std::optional<DataSet> load_packed(const Path& root, const DataRequest& request) {
  const Files files = find_files(root, request);
  if (!files.format) return std::nullopt;
  if (request.train != 0 && files.train.empty())
    throw Error("{} has {} for testing, but none for training", root.string(), files.format->name);
  DataSet data{fmt::format("{} in {}", files.format->name, root.string()), request.class_names};
  std::vector<std::string> input_names;
  const auto load = [&](const std::vector<Path>& paths) {
    Split split = files.format->read(paths, request);
    const auto [ours, theirs] = std::ranges::mismatch(
        input_names, split.input_names,
        [](const std::string& a, const std::string& b) { return a == b || a.empty() || b.empty(); });
    if (ours != input_names.end() && theirs != split.input_names.end()) {
      throw Error("{} has the column '{}' where the training table has '{}'", paths.front().string(), *theirs,
                  *ours);
    }
    input_names = split.input_names;
    return with_classes(std::move(split), request, data);
  };
  if (request.train != 0) data.train = load(files.train);
  if (request.test != 0 && (!files.test.empty() || request.train == 0)) {
    data.test = load(files.test.empty() ? files.train : files.test);
    if (data.train.count > 0 && data.test.shape != data.train.shape) {
      throw Error("{} has samples of {}, but {} of {}", data.train.source.string(),
                  to_string(data.train.shape), data.test.source.string(), to_string(data.test.shape));
    }
  } else if (request.test != 0) {
    data.test = split_off(data.train, 0.1, request.seed);
    notice(
        fmt::format("there is no test set, so a tenth of {} is held out, chosen by --seed", root.string()));
  }
  take_subset(data.train, request.train);
  take_subset(data.test, request.test);
  return data;
}

}  // namespace pragmanet
