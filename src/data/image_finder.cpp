#include "data/image_finder.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/text.hpp"

namespace pragmanet {
namespace {

/// What notebooks, archivers, desktops and file servers leave among a user's files.
bool is_clutter(const std::string& name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "__pycache__" || name == "@eaDir" ||
         name == "lost+found" || name == "$RECYCLE.BIN" || name == "System Volume Information";
}

bool is_undecodable_picture(const Path& path) {
  constexpr std::array kExtensions{".heic", ".heif", ".avif", ".gif", ".jxl", ".jp2", ".svg",
                                   ".psd",  ".ico",  ".exr",  ".dcm", ".dng", ".cr2", ".cr3",
                                   ".nef",  ".arw",  ".orf",  ".raf", ".rw2"};
  return std::ranges::count(kExtensions, lower_case(path.extension())) > 0 && !is_clutter(path.filename());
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
  for (const auto& entry : sorted_entries(folder)) {
    if (is_visible_folder(entry)) {
      collect(entry.path(), ancestors, images);
    } else if (!is_clutter(entry.path().filename()) && is_picture(entry.path())) {
      images.push_back(entry.path());
    } else {
      ignore(entry.path());
    }
  }
  ancestors.pop_back();
}

void ImageFinder::ignore(const Path& path) {
  if (is_undecodable_picture(path)) {
    if (undecodable_.empty()) first_undecodable_ = path;
    ++undecodable_[lower_case(path.extension())];
  } else if (path != list_ && ignored_++ == 0) {
    first_ignored_ = path;
  }
}

void ImageFinder::report() const {
  std::vector<std::string> kinds;
  kinds.reserve(undecodable_.size());
  for (const auto& [extension, count] : undecodable_) kinds.push_back(fmt::format("{} {}", count, extension));
  if (!kinds.empty()) {
    notice(fmt::format(
        "left out pictures in formats that can't be decoded ({}), such as {}; convert them to JPEG or PNG",
        listed(kinds), first_undecodable_.string()));
  }
  if (ignored_ == 0) return;
  notice(fmt::format("ignored {} (hidden, not a picture, or in no class's folder), such as {}",
                     counted(ignored_, "file"), first_ignored_.string()));
}

}  // namespace pragmanet
