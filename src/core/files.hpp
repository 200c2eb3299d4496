// Reading and writing files, with every failure reported by path.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "core/index.hpp"

namespace pragmanet {

using Path = std::filesystem::path;

/// The whole file. One of more than `limit` bytes is refused unread.
std::string read_file(const Path& path, Index limit);

/// Writes, syncs and renames, so that `path` holds either its old content or all of the new.
void replace_file(const Path& path, std::string_view content);

/// A file that starts empty and grows piece by piece.
class OutputFile {
 public:
  explicit OutputFile(Path path);

  /// The piece has reached the operating system on return.
  void write(std::string_view content);
  void sync();

  /// The next piece replaces the last `bytes`.
  void step_back(Index bytes);

 private:
  [[noreturn]] void fail() const;

  Path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace pragmanet
