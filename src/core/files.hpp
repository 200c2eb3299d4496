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

Index size_of_file(const Path& path);
std::string read_bytes(const Path& path, Range bytes);

/// The whole file. One of more than `limit` bytes is refused unread.
std::string read_file(const Path& path, Index limit);

/// Writes, syncs and renames, so that `path` holds either its old content or all of the new.
void replace_file(const Path& path, std::string_view content);

/// A file in the user's cache, whose folder is made if need be. Throws if it can't be.
Path cache_file(const std::string& name);

/// Keeps other processes' locks off a file, which it creates if need be, until it or its process ends.
class FileLock {
 public:
  explicit FileLock(const Path& path);

  /// False if another has it. On a file system without locks it is true, with a notice.
  bool is_held() const { return held_; }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  bool held_ = true;
};

/// A file that grows piece by piece.
class OutputFile {
 public:
  /// It starts with the first `kept` bytes of what it held, which must be so many.
  explicit OutputFile(Path path, Index kept = 0);

  /// The piece has reached the operating system on return.
  void write(std::string_view content);
  void sync();
  Index size() const { return std::ftell(file_.get()); }

  /// The next piece replaces the last `bytes`.
  void step_back(Index bytes);

 private:
  [[noreturn]] void fail() const;

  Path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace pragmanet
