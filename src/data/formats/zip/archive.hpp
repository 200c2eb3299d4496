// The files in a zip archive, which is what an .npz file is.
#pragma once

#include <memory>
#include <vector>

#include "core/files.hpp"

namespace pragmanet {

/// Each as ARCHIVE/NAME, in the order of names.
std::vector<Path> members_of(const Path& archive);

/// One of those, read from its start to its end.
class ArchiveMember {
 public:
  virtual ~ArchiveMember() = default;

  virtual Index size() const = 0;

  /// How many bytes there were. The checksum is verified with the last.
  virtual Index read_some(void* bytes, Index count) = 0;
};

std::unique_ptr<ArchiveMember> open_member(const Path& member);

}  // namespace pragmanet
