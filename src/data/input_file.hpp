#pragma once

#include <zlib.h>

#include <memory>
#include <span>
#include <string>

#include "core/files.hpp"

namespace pragmanet {

/// A file, plain or gzip whatever its name. Positions count unpacked bytes.
class InputFile {
 public:
  explicit InputFile(Path path);

  const Path& path() const { return path_; }
  bool is_compressed() const { return gzdirect(file_.get()) == 0; }

  /// The most that it could hold, unpacked.
  double most_bytes() const;

  /// How many bytes there were.
  Index read_some(void* bytes, Index count);

  /// Throws if the file ends first.
  void read(void* bytes, Index count);

  /// Without its end: a line feed, a carriage return or both. False at the end of the file.
  bool read_line(std::string& line);

  Index position() const { return gztell(file_.get()); }

  /// In a gzip file this unpacks all that lies before.
  void seek(Index position);

 private:
  void require_health();
  void require_modest_expansion();

  Path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  Index next_expansion_check_ = 0;  // A position.
};

}  // namespace pragmanet
