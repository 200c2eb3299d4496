#pragma once

#include <zlib.h>

#include <memory>
#include <string>

#include "core/files.hpp"
#include "data/formats/zip/archive.hpp"

namespace pragmanet {

/// A file, plain or gzip whatever its name; or a member of an archive, which has no lines. Positions count
/// unpacked bytes.
class InputFile {
 public:
  explicit InputFile(Path path);

  const Path& path() const { return path_; }
  bool is_compressed() const { return member_ || gzdirect(file_.get()) == 0; }

  /// The most that it could hold, unpacked.
  double most_bytes() const;

  /// How many bytes there were.
  Index read_some(void* bytes, Index count);

  /// Throws if the file ends first.
  void read(void* bytes, Index count);

  /// Without its end: a line feed, a carriage return or both. False at the end of the file.
  bool read_line(std::string& line);

  Index position() const { return member_ ? member_position_ : gztell(file_.get()); }

  /// In a compressed file this unpacks all that lies before.
  void seek(Index position);

 private:
  void require_health();
  void require_modest_expansion();

  Path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_{nullptr, gzclose};
  std::unique_ptr<ArchiveMember> member_;  // In place of the file.
  Index member_position_ = 0;
  Index next_expansion_check_ = 0;  // A position.
};

}  // namespace pragmanet
