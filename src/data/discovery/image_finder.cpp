#include "data/discovery/image_finder.hpp"

#include <algorithm>
#include <array>

#include <set>
#include "core/error.hpp"
#include "core/text.hpp"

namespace pragmanet {
namespace {

constexpr int kDeepestSearch = 8;  // Links may lead round in a circle.

/// What notebooks, archivers, desktops and file servers leave among a user's files.
bool is_clutter(const std::string& name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "__pycache__" || name == "@eaDir" ||
         name == "lost+found" || name == "$RECYCLE.BIN" || name == "System Volume Information";
}

std::vector<std::filesystem::directory_entry> sorted_entries(const Path& folder) {
  std::error_code error;
  std::vector<std::filesystem::directory_entry> entries(std::filesystem::directory_iterator(folder, error),
                                                        {});
  if (error) throw Error("cannot read the folder {}: {}", folder.string(), error.message());
  std::ranges::sort(entries, {},
                    [](const auto& entry) -> const std::string& { return entry.path().native(); });
  return entries;
}

bool is_visible_folder(const std::filesystem::directory_entry& entry) {
  std::error_code broken_link;
  return !is_clutter(entry.path().filename()) && entry.is_directory(broken_link);
}

}  // namespace

bool is_picture(const Path& path) {
  constexpr std::array kExtensions{".jpg", ".jpeg", ".jpe", ".jfif", ".png",  ".bmp", ".pbm",
                                   ".pgm", ".ppm",  ".pnm", ".tif",  ".tiff", ".webp"};
  return std::ranges::count(kExtensions, lower_case(path.extension())) > 0;
}

bool is_undecodable_picture(const Path& path) {
  constexpr std::array kExtensions{".heic", ".heif", ".avif", ".gif", ".jxl", ".jp2", ".exr", ".dcm",
                                   ".dng",  ".cr2",  ".cr3",  ".nef", ".arw", ".orf", ".raf", ".rw2"};
  return std::ranges::count(kExtensions, lower_case(path.extension())) > 0;
}

std::vector<Path> visible_files(const Path& folder, int depth) {
  std::vector<Path> files;
  for (const auto& entry : sorted_entries(folder)) {
    std::error_code broken_link;
    if (is_clutter(entry.path().filename())) continue;
    if (entry.is_regular_file(broken_link)) files.push_back(entry.path());
    if (depth > 0 && entry.is_directory(broken_link))
      std::ranges::move(visible_files(entry.path(), depth - 1), std::back_inserter(files));
  }
  return files;
}

std::vector<Path> visible_folders(const Path& folder) { return ImageFinder().folders_in(folder); }

bool holds_pictures(const Path& folder) {
  using std::filesystem::directory_options;
  std::error_code unreadable;
  std::filesystem::recursive_directory_iterator entry(
      folder, directory_options::follow_directory_symlink | directory_options::skip_permission_denied,
      unreadable);
  for (; entry != decltype(entry){}; entry.increment(unreadable)) {
    const bool hidden = is_clutter(entry->path().filename());
    if (!hidden && (is_picture(entry->path()) || is_undecodable_picture(entry->path()))) return true;
    if (hidden || entry.depth() == kDeepestSearch) entry.disable_recursion_pending();
  }
  return false;
}

std::vector<Path> ImageFinder::folders_in(const Path& folder) {
  std::vector<Path> folders;
  for (const auto& entry : sorted_entries(folder)) {
    if (is_visible_folder(entry)) {
      folders.push_back(entry.path());
    } else {
      ignore(entry.path());
    }
  }
  return folders;
}

std::vector<Path> ImageFinder::images_under(const Path& folder, const Path& list) {
  list_ = list;
  std::vector<Path> ancestors, images;
  collect(folder, ancestors, images);
  return images;
}

void ImageFinder::collect(const Path& folder, std::vector<Path>& ancestors, std::vector<Path>& images) {
  const Path real = std::filesystem::canonical(folder);
  const auto lies_inside = [&](const Path& ancestor) {
    return std::ranges::mismatch(real, ancestor).in1 == real.end();
  };
  if (std::ranges::any_of(ancestors, lies_inside)) return ignore(folder);  // A link that leads back up.
  ancestors.push_back(real);
  const std::vector<std::filesystem::directory_entry> entries = sorted_entries(folder);
  std::set<std::string> converted;  // A camera saves a JPEG beside its raw file, and so does a converter.
  for (const auto& entry : entries) {
    if (is_picture(entry.path())) converted.insert(entry.path().stem());
  }
  for (const auto& entry : entries) {
    const Path& path = entry.path();
    if (is_visible_folder(entry)) {
      collect(path, ancestors, images);
    } else if (!is_clutter(path.filename()) &&
               (is_picture(path) || (is_undecodable_picture(path) && !converted.contains(path.stem())))) {
      images.push_back(entry.path());
    } else {
      ignore(entry.path());
    }
  }
  ancestors.pop_back();
}

void ImageFinder::ignore(const Path& path) {
  if (path != list_ && ignored_++ == 0) first_ignored_ = path;
}

void ImageFinder::report() const {
  if (ignored_ == 0) return;
  notice(fmt::format("ignored {} (hidden, not a picture, or in no class's folder), such as {}",
                     counted(ignored_, "file"), first_ignored_.string()));
}

}  // namespace pragmanet
