// Finding a user's files, and the pictures among them.
#pragma once

#include <vector>

#include "core/files.hpp"

namespace pragmanet {

// By its extension.
bool is_picture(const Path& path);
bool is_undecodable_picture(const Path& path);

/// The files in `folder`, and in folders down to `depth` below it, without hidden ones and clutter.
std::vector<Path> visible_files(const Path& folder, int depth);

/// The folders directly inside `folder`, likewise.
std::vector<Path> visible_folders(const Path& folder);

/// In it or below it, in a format that we read or not.
bool holds_pictures(const Path& folder);

/// Walks folders in the order of names, and counts what it passes over.
class ImageFinder {
 public:
  /// As `visible_folders`, counting all else as ignored.
  std::vector<Path> folders_in(const Path& folder);

  /// The pictures in `folder`, at any depth. Their list of labels doesn't count as ignored.
  std::vector<Path> images_under(const Path& folder, const Path& list = {});

  /// One notice for all that was ignored.
  void report() const;

 private:
  void collect(const Path& folder, std::vector<Path>& ancestors, std::vector<Path>& images);
  void ignore(const Path& path);

  Index ignored_ = 0;
  Path first_ignored_, list_;
};

}  // namespace pragmanet
