#include "core/error.hpp"
#include "data/formats/zip/archive.hpp"

namespace pragmanet {
namespace {

[[noreturn]] void refuse(const Path& archive) {
  throw Error(
      "{} is an archive, and this program was built without minizip; unzip it, or run 'make setup' and build "
      "again",
      archive.string());
}

}  // namespace

std::vector<Path> members_of(const Path& archive) { refuse(archive); }

std::unique_ptr<ArchiveMember> open_member(const Path& member) { refuse(member.parent_path()); }

}  // namespace pragmanet
