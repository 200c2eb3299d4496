#include "data/discovery/picture_layout.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/discovery/image_finder.hpp"
#include "data/discovery/label_list.hpp"

namespace pragmanet {
namespace {

std::optional<SplitName> split_of(const Path& path) {
  const std::vector<SplitName> names = splits_in(words_in(path.filename()));
  return names.size() == 1 ? std::optional(names.front()) : std::nullopt;
}

bool is_called_images(const Path& folder) {
  return has_word({lower_case(folder.filename())}, {"images", "image", "imgs", "img", "jpegimages"});
}

/// Without the wrapping that archives add: train/train/, or val/images/.
Path unwrapped(const Path& folder) {
  const std::vector<Path> inner = visible_folders(folder);
  const bool wraps =
      inner.size() == 1 && (is_called_images(inner.front()) || inner.front().filename() == folder.filename());
  return wraps && std::ranges::none_of(visible_files(folder, 0), is_picture) ? unwrapped(inner.front())
                                                                             : folder;
}

bool has_class_folders(const Path& folder) {
  return std::ranges::any_of(visible_folders(unwrapped(folder)), holds_pictures);
}

/// The text files in `place` that could be lists of labels.
std::vector<Path> text_files_in(const Path& place) {
  std::vector<Path> files = visible_files(place, 0);
  std::erase_if(files, [](const Path& file) {
    const std::string name = lower_case(file.filename());
    return !has_word(words_in(name), {"txt", "csv", "tsv"}) || name.starts_with("readme") ||
           name.find("submission") != std::string::npos;
  });
  return files;
}

/// The one among `files` that speaks of the folder's pictures. A file called "labels" or the like is taken
/// at its word, so that its faults get their own messages.
std::optional<Path> list_among(std::vector<Path> files, const Path& folder) {
  if (files.empty()) return std::nullopt;
  const std::vector<Path> pictures = ImageFinder().images_under(folder);
  std::erase_if(files, [&](const Path& file) {
    return !names_any_of(file, pictures) &&
           (files.size() > 1 || !has_word(words_in(file.filename()), {"labels", "truth"}));
  });
  const auto is_boxes = [](const Path& file) { return file.filename() == "_annotations.csv"; };
  if (files.size() > 1) std::erase_if(files, is_boxes);
  if (files.size() > 1)
    throw Error("{} has more than one list of labels: {}; keep one", folder.string(),
                listed({files.begin(), files.end()}));
  return files.empty() ? std::nullopt : std::optional(files.front());
}

std::vector<Path> named_after(std::vector<Path> paths, std::optional<SplitName> name) {
  std::erase_if(paths, [&](const Path& path) { return split_of(path) != name; });
  return paths;
}

/// A list may lie in the folder, or beside it and named after its split, or beside it and serve all splits.
PictureSource source_in(const Path& folder, const Path& root, std::optional<SplitName> name) {
  if (has_class_folders(folder)) return {unwrapped(folder)};
  const std::vector<Path> beside = text_files_in(root);
  for (const std::vector<Path>& files : {text_files_in(folder), named_after(beside, name)}) {
    if (const std::optional<Path> list = list_among(files, folder)) return {folder, list};
  }
  // Other splits' pictures may have the same names.
  return {folder,
          name == SplitName::train ? list_among(named_after(beside, std::nullopt), folder) : std::nullopt};
}

/// `train` beats `train_extra` and `train_masks`.
std::optional<Path> folder_for(SplitName name, const std::vector<Path>& folders) {
  std::vector<Path> named = named_after(folders, name);
  const auto is_plain = [](const Path& folder) { return words_in(folder.filename()).size() == 1; };
  if (std::ranges::count_if(named, is_plain) == 1) std::erase_if(named, std::not_fn(is_plain));
  if (named.size() > 1)
    throw Error("more than one folder is named after the same split: {}; keep one",
                listed({named.begin(), named.end()}));
  return named.empty() ? std::nullopt : std::optional(named.front());
}

constexpr std::array kSplitNames{SplitName::train, SplitName::validation, SplitName::test};

/// Nothing if the folders are classes, some of which happen to be called `train` or `test`.
std::optional<PictureLayout> split_folders(const Path& root, std::vector<Path> folders) {
  const auto is_split = [&](const Path& folder) {
    if (!split_of(folder)) return false;
    const PictureSource source = source_in(folder, root, split_of(folder));
    return source.list || has_class_folders(source.folder);
  };
  const bool only_splits =
      std::ranges::all_of(folders, [](const Path& folder) { return split_of(folder).has_value(); });
  if (folders.empty() || (!only_splits && std::ranges::none_of(folders, is_split))) return std::nullopt;
  PictureLayout layout{root};
  for (const SplitName name : kSplitNames) {
    const std::optional<Path> folder = folder_for(name, folders);
    if (!folder) continue;
    layout.sources[name] = source_in(*folder, root, name);
    std::erase(folders, *folder);
  }
  if (!folders.empty())
    notice("left out the pictures that belong to no split, in " + listed({folders.begin(), folders.end()}));
  return layout;
}

/// One folder for all the pictures, and a list in `root` for each split, or one for all.
std::optional<PictureLayout> listed_pictures(const Path& root, const Path& folder) {
  const std::vector<Path> files = text_files_in(root);
  PictureLayout layout{root};
  for (const SplitName name : kSplitNames) {
    if (const std::optional<Path> list = list_among(named_after(files, name), folder))
      layout.sources[name] = {folder, list, true};
  }
  if (layout.sources.train || layout.sources.validation || layout.sources.test) return layout;
  const std::optional<Path> list = list_among(named_after(files, std::nullopt), folder);
  return list ? std::optional(PictureLayout{root, false, {PictureSource{folder, list}}}) : std::nullopt;
}

}  // namespace

std::optional<PictureLayout> find_picture_layout(const Path& root) {
  std::vector<Path> folders = visible_folders(root);
  std::erase_if(folders, std::not_fn(holds_pictures));
  if (auto layout = split_folders(root, folders)) return layout;
  const auto images = folders.size() == 1 ? folders.begin() : std::ranges::find_if(folders, is_called_images);
  if (images != folders.end() || (folders.empty() && holds_pictures(root))) {
    if (auto layout = listed_pictures(root, folders.empty() ? root : *images)) return layout;
  }
  if (folders.empty()) return std::nullopt;
  if (folders.size() == 1 && has_class_folders(folders.front())) return find_picture_layout(folders.front());
  return PictureLayout{root, false, {PictureSource{root}}};
}

void require_no_empty_split(const Path& root) {
  if (const std::optional<Path> folder = folder_for(SplitName::train, visible_folders(root)))
    throw Error("found no pictures in {0}; they belong in {0}/<class>/", folder->string());
}

}  // namespace pragmanet
