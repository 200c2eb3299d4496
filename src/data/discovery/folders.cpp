#include "data/discovery/picture_layout.hpp"

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "data/classes.hpp"
#include "data/discovery/image_finder.hpp"
#include "data/discovery/label_list.hpp"
#include "data/discovery/tags.hpp"
#include "data/formats/records.hpp"
#include "data/images/image_files.hpp"
#include "data/unicode/composed.hpp"

namespace pragmanet {
namespace {

/// The pictures of one split.
struct Part {
  ClassTree classes;
  Path folder;
};

/// `heading` is as for a list of labels.
Part read_part(const PictureSource& source, ListStyle& style, ImageFinder& finder, std::string& heading) {
  const Path& folder = source.folder;
  if (source.list)
    return {read_label_list(*source.list, source.shared, style, finder.images_under(folder, *source.list),
                            heading),
            folder};
  if (const std::vector<Path> inner = visible_folders(folder);
      std::ranges::none_of(inner, holds_pictures) || inner == std::vector{folder / "images"}) {
    throw Unlabelled(
        "the pictures in {0} have no classes; move them into {0}/<class>/, or list them in {0}/labels.csv",
        folder.string());
  }
  Part part{{}, folder};
  for (const Path& path : finder.folders_in(folder))
    std::ranges::move(finder.images_under(path), std::back_inserter(part.classes[composed(path.filename())]));
  if (std::ranges::all_of(part.classes, [](const auto& entry) { return entry.second.empty(); })) {
    finder.report();
    throw Error("found no pictures in {0}; they belong in {0}/<class>/", folder.string());
  }
  return part;
}

std::vector<std::string> name_classes(const Part& part, const DataRequest& request,
                                      const ImageFinder& finder) {
  const auto& [tree, folder] = part;
  const bool tagged = request.task == Task::tagging;
  std::set<std::string> found;
  for (const auto& [name, images] : tree) {
    if (images.empty() && !tagged) finder.report();
    if (images.empty() && !tagged)
      throw Error("found no pictures in {}; fill or remove it", (folder / name).string());
    for (const std::string& own : tagged ? tags_in(name) : std::vector{name}) {
      if (!is_utf8(own)) throw Error("the name of {} is not UTF-8; rename it", (folder / own).string());
      found.insert(own);
    }
  }
  if (found.empty()) throw Error("no picture in {} has a class", folder.string());
  std::vector<std::string> names(found.begin(), found.end());
  if ((request.task == Task::classification || tagged) && request.outputs > 0 &&
      request.outputs != std::ssize(names)) {
    throw Error("{} has {}, but the model has {}; --classes auto gives trained weights a new last layer",
                folder.string(), counted(std::ssize(names), "class"), counted(request.outputs, "output"));
  }
  sort_class_names(names);
  return names;
}

/// Moves a tenth of each class into a part of its own. Sets of classes are often rare, so of `tagged`
/// pictures it takes every tenth.
Part hold_out(Part& part, bool tagged, std::uint64_t seed) {
  ClassTree held;
  for (Index before = 0; auto& [name, images] : part.classes) {
    const Index total = std::ssize(images), count = tagged      ? (before + total) / 10 - before / 10
                                                    : total < 2 ? 0
                                                                : std::max<Index>(total / 10, 1);
    const std::vector<std::int32_t> rank = Random(seed, Random::Purpose::hold_out).permutation(total);
    std::vector<Path> rest;
    for (Index i = 0; i < total; ++i) (rank[i] < count ? held[name] : rest).push_back(images[i]);
    images = std::move(rest);
    before += total;
  }
  if (held.empty())
    throw Error("{} has too few pictures to hold any out; add a test/ folder", part.folder.string());
  return {held, part.folder};
}

/// The files class by class, in the order of `names`.
std::vector<LabelledFile> label_files(const Part& part, const std::vector<std::string>& names,
                                      const DataRequest& request) {
  const auto& [tree, folder] = part;
  std::multimap<std::int32_t, const std::vector<Path>*> by_label;
  const ClassFinder find_class(
      names, request.numbers_are_positions ? std::optional(request.label_offset) : std::nullopt);
  for (const auto& [name, images] : tree) {
    if (images.empty()) continue;
    const std::optional<std::int32_t> label = find_class(name);
    if (!label) {
      throw Error("{} has pictures of '{}', but the classes trained on are: {}{}", folder.string(), name,
                  listed(names), find_class.advice(name));
    }
    by_label.emplace(*label, &images);
  }
  std::vector<std::string> absent;
  for (std::int32_t label = 0; label < std::ssize(names); ++label) {
    if (!by_label.contains(label)) absent.push_back(names[label]);
  }
  if (!absent.empty()) notice(fmt::format("{} has no test pictures of: {}", folder.string(), listed(absent)));
  std::vector<LabelledFile> files;
  for (const auto& [label, images] : by_label) {
    for (const Path& image : *images) files.push_back({image, label});
  }
  return files;
}

/// Each file's label is the place of its set of classes, which is appended to `sets`.
std::vector<LabelledFile> label_by_set(const Part& part, std::vector<std::string>& sets) {
  std::vector<LabelledFile> files;
  for (const auto& [set, images] : part.classes) {
    for (const Path& image : images) files.push_back({image, static_cast<std::int32_t>(sets.size())});
    sets.push_back(set);
  }
  return files;
}

std::vector<LabelledFile> choose_files(std::vector<LabelledFile> files, Index count, const Path& folder) {
  std::vector<std::int32_t> labels(files.size());
  std::ranges::transform(files, labels.begin(), &LabelledFile::label);
  std::vector<LabelledFile> chosen;
  for (const Index i : choose_subset(labels, count, folder)) chosen.push_back(std::move(files[i]));
  return chosen;
}

BySplit<Part> read_parts(const PictureLayout& layout, const DataRequest& request, ImageFinder& finder,
                         std::string& heading) {
  const auto& [train, validation, test] = layout.sources;
  const bool tagged = request.task == Task::tagging;
  ListStyle style{tagged, std::ranges::any_of(request.class_names, [](const std::string& name) {
                    return name.find(' ') != std::string::npos;
                  })};
  const auto read_training = [&] {
    if (!layout.sources.train)
      throw Error("{} has pictures for testing, but no train/ folder", layout.root.string());
    return read_part(*layout.sources.train, style, finder, heading);
  };
  BySplit<Part> parts;
  if (request.train != 0) parts.train = read_training();
  if (request.test == 0) return parts;
  if (request.train == 0 && !layout.has_splits) {
    notice(fmt::format("all of {} is tested on, even what was trained on", layout.root.string()));
    return {.test = read_training()};
  }
  std::string why_no_test = "there is no test/ folder";
  try {
    if (test) parts.test = read_part(*test, style, finder, heading);
  } catch (const Unlabelled&) {
    if (!train && !validation) throw;
    why_no_test = fmt::format("the pictures of {} have no classes",
                              test.value().list.value_or(test.value().folder).string());
    if (validation) notice(why_no_test + ", so the validation set is tested on");
  }
  const bool tested = !parts.test.classes.empty();
  if (validation && (!tested || request.wants_validation()))
    (tested ? parts.validation : parts.test) = read_part(*validation, style, finder, heading);
  if (tested || validation) return parts;
  if (request.train == 0) parts.train = read_training();
  parts.test = hold_out(parts.train, tagged, request.seed);
  announce_hold_out(why_no_test, parts.train.folder);
  return parts;
}

}  // namespace

DataSet load_folders(const PictureLayout& layout, const DataRequest& request) {
  ImageLoader loader(request, layout.root.string());
  ImageFinder finder;
  std::string heading =
      request.headings.answers.empty() ? request.label_field : request.headings.answers.front();
  const BySplit<Part> parts = read_parts(layout, request, finder, heading);
  DataSet data{"pictures in " + layout.root.string(), request.class_names};
  if (!heading.empty()) data.headings.answers = {heading};
  if (data.class_names.empty())
    data.class_names = name_classes(parts.train.classes.empty() ? parts.test : parts.train, request, finder);

  const bool tagged = request.task == Task::tagging;
  std::vector<std::string> sets;
  const auto choose = [&](const Part& part, Index count) {
    if (count == 0 || part.classes.empty()) return std::vector<LabelledFile>{};
    return choose_files(tagged ? label_by_set(part, sets) : label_files(part, data.class_names, request),
                        count, part.folder);
  };
  BySplit<std::vector<LabelledFile>> files{choose(parts.train, request.train),
                                           choose(parts.validation, DataRequest::kAll),
                                           choose(parts.test, request.test)};
  const bool resident = stays_in_memory(
      1.0 * (files.train.size() + files.validation.size() + files.test.size()) * (request.picture.size() + 8),
      request);
  const auto load = [&](std::vector<LabelledFile>& chosen, const Part& part) {
    Samples images = chosen.empty() ? Samples{} : loader.load(chosen, resident);
    images.source = part.folder;
    if (tagged) give_tags(images, sets, data.class_names);
    return images;
  };
  data.test = load(files.test, parts.test);
  data.validation = load(files.validation, parts.validation);
  data.train = load(files.train, parts.train);
  finder.report();
  loader.report();
  return data;
}

}  // namespace pragmanet
