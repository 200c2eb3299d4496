#include "data/folders.hpp"

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "data/classes.hpp"
#include "data/image_files.hpp"
#include "data/image_finder.hpp"
#include "data/label_list.hpp"

namespace pragmanet {
namespace {

/// The pictures of each class, by its name.
using Tree = std::map<std::string, std::vector<Path>>;

/// The first of `names` that is a folder in `root`, in any case of letters.
std::optional<Path> find_folder(const Path& root, std::initializer_list<const char*> names) {
  const std::vector<Path> folders = visible_folders(root);
  for (const char* name : names) {
    for (const Path& folder : folders) {
      if (lower_case(folder.filename()) == name) return folder;
    }
  }
  return std::nullopt;
}

std::optional<Path> training_folder(const Path& root) { return find_folder(root, {"train", "training"}); }

std::optional<Path> test_folder(const Path& root) {
  return find_folder(root, {"test", "testing", "val", "valid", "validation"});
}

Tree read_tree(const Path& folder, ImageFinder& finder) {
  Tree tree;
  for (const Path& path : finder.folders_in(folder)) tree[path.filename()] = finder.images_under(path);
  if (std::ranges::all_of(tree, [](const auto& entry) { return entry.second.empty(); })) {
    finder.report();
    throw Error("found no pictures in {0}; they belong in {0}/<class>/", folder.string());
  }
  return tree;
}

/// With a list of labels, the pictures need no folders.
Tree read_test_tree(const Path& folder, ImageFinder& finder) {
  const std::vector<Path> inner = visible_folders(folder);
  const bool flat = inner.empty() || inner == std::vector{folder / "images"};
  const std::optional<Path> list = flat ? find_label_list(folder) : std::nullopt;
  if (list) return read_label_list(*list, finder.images_under(folder, *list));
  if (inner.empty() && std::ranges::any_of(visible_files(folder, 0), is_picture)) {
    throw Error(
        "the pictures in {0} have no classes; move them into {0}/<class>/, or list them in {0}/labels.csv",
        folder.string());
  }
  return read_tree(folder, finder);
}

std::vector<std::string> name_classes(const Tree& tree, const Path& folder, const DataRequest& request,
                                      const ImageFinder& finder) {
  std::vector<std::string> names;
  for (const auto& [name, images] : tree) {
    if (images.empty()) finder.report();
    if (images.empty()) throw Error("found no pictures in {}; fill or remove it", (folder / name).string());
    if (!is_utf8(name)) throw Error("the name of {} is not UTF-8; rename it", (folder / name).string());
    names.push_back(name);
  }
  if (request.task == Task::classification && request.outputs > 0 && request.outputs != std::ssize(names)) {
    throw Error("{} has {}, but the model has {}", folder.string(), counted(std::ssize(names), "class"),
                counted(request.outputs, "output"));
  }
  sort_class_names(names);
  return names;
}

/// Moves a tenth of each class into a tree of its own.
Tree hold_out(Tree& tree, const Path& folder, std::uint64_t seed) {
  Tree held;
  for (auto& [name, images] : tree) {
    const Index total = std::ssize(images), count = total < 2 ? 0 : std::max<Index>(total / 10, 1);
    const std::vector<std::int32_t> rank = Random(seed, Random::Purpose::hold_out).permutation(total);
    std::vector<Path> rest;
    for (Index i = 0; i < total; ++i) (rank[i] < count ? held[name] : rest).push_back(images[i]);
    images = std::move(rest);
  }
  if (held.empty())
    throw Error("{} has too few pictures to hold any out; add a test/ folder", folder.string());
  notice(fmt::format("there is no test/ folder, so a tenth of each class in {} is held out, chosen by --seed",
                     folder.string()));
  return held;
}

/// The files class by class, in the order of `names`.
std::vector<LabelledFile> label_files(const Tree& tree, const Path& folder,
                                      const std::vector<std::string>& names, Index first) {
  std::multimap<std::int32_t, const std::vector<Path>*> by_label;
  const ClassFinder find_class(names, first);
  for (const auto& [name, images] : tree) {
    if (images.empty()) continue;
    const std::optional<std::int32_t> label = find_class(name);
    if (!label) {
      throw Error("{} has pictures of '{}', but the classes trained on are: {}", folder.string(), name,
                  listed(names));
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

std::vector<LabelledFile> choose_files(std::vector<LabelledFile> files, Index count, const Path& folder) {
  std::vector<std::int32_t> labels(files.size());
  std::ranges::transform(files, labels.begin(), &LabelledFile::label);
  std::vector<LabelledFile> chosen;
  for (const Index i : choose_subset(labels, count, folder)) chosen.push_back(std::move(files[i]));
  return chosen;
}

}  // namespace

bool has_split_folders(const Path& root) { return training_folder(root) || test_folder(root); }

bool has_split_pictures(const Path& root) { return has_class_folders(training_folder(root).value_or(root)); }

bool has_class_folders(const Path& root) {
  ImageFinder finder;
  return std::ranges::any_of(finder.folders_in(root), [&](const Path& folder) {
    return !finder.images_under(folder).empty() || finder.saw_undecodable();
  });
}

DataSet load_folders(const Path& root, const DataRequest& request) {
  require_no_tokens(request.vocabulary, root.string());
  const bool split = has_split_folders(root);
  const std::optional<Path> own_test = !split && request.train == 0 ? root : test_folder(root);
  const Path train_root = training_folder(root).value_or(root), test_root = own_test.value_or(train_root);
  if (request.train != 0 && split && train_root == root) {
    throw Error("{} has {}/ but no train/ folder", root.string(), test_root.filename().string());
  }

  if (own_test == root)
    notice(fmt::format("all of {} is tested on, even what was trained on", root.string()));

  ImageFinder finder;
  Tree train, test;
  if (request.train != 0 || !own_test) train = read_tree(train_root, finder);
  DataSet data{"pictures in " + root.string(), request.class_names, {}, {}};
  if (data.class_names.empty() && train.empty())
    data.class_names = name_classes(read_test_tree(test_root, finder), test_root, request, finder);
  if (data.class_names.empty()) data.class_names = name_classes(train, train_root, request, finder);
  if (request.test != 0)
    test = own_test ? read_test_tree(test_root, finder) : hold_out(train, train_root, request.seed);

  const auto choose = [&](const Tree& tree, const Path& folder, Index count) {
    return count == 0 ? std::vector<LabelledFile>{}
                      : choose_files(label_files(tree, folder, data.class_names, request.label_offset), count,
                                     folder);
  };
  std::vector<LabelledFile> test_files = choose(test, test_root, request.test),
                            train_files = choose(train, train_root, request.train);
  const bool resident =
      stays_in_memory(1.0 * (train_files.size() + test_files.size()) * (request.picture.size() + 8), request);
  ImageLoader loader(request.picture, request.skip_bad_images);
  const auto load = [&](std::vector<LabelledFile>& files, const Path& folder) {
    Samples images = files.empty() ? Samples{} : resident ? loader.load(files) : loader.stream(files);
    images.source = folder;
    return images;
  };
  data.test = load(test_files, test_root);
  data.train = load(train_files, train_root);
  finder.report();
  loader.report();
  return data;
}

}  // namespace pragmanet
