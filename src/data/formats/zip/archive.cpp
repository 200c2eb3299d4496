#include "data/formats/zip/archive.hpp"

#include <minizip/unzip.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"

namespace pragmanet {
namespace {

using Archive = std::unique_ptr<void, int (*)(unzFile)>;

Error damaged(const Path& path) {
  return Error("{} is damaged or cut short; download it again", path.string());
}

Archive open_archive(const Path& path) {
  Archive archive(unzOpen64(path.c_str()), unzClose);
  if (!archive) throw damaged(path);
  return archive;
}

class ZipMember final : public ArchiveMember {
 public:
  explicit ZipMember(const Path& path) : path_(path), archive_(open_archive(path.parent_path())) {
    unz_file_info64 about{};
    if (unzLocateFile(archive_.get(), path.filename().c_str(), 1) != UNZ_OK ||
        unzGetCurrentFileInfo64(archive_.get(), &about, nullptr, 0, nullptr, 0, nullptr, 0) != UNZ_OK ||
        unzOpenCurrentFile(archive_.get()) != UNZ_OK || static_cast<Index>(about.uncompressed_size) < 0)
      throw damaged(path);
    size_ = left_ = static_cast<Index>(about.uncompressed_size);
  }

  Index size() const override { return size_; }

  Index read_some(void* bytes, Index count) override {
    count = std::min(count, left_);
    for (Index done = 0, length = 0; done < count; done += length) {
      length = unzReadCurrentFile(archive_.get(), static_cast<char*>(bytes) + done,
                                  std::min<Index>(count - done, 1 << 30));
      if (length <= 0) throw damaged(path_);
    }
    left_ -= count;
    if (count > 0 && left_ == 0 && unzCloseCurrentFile(archive_.get()) != UNZ_OK) throw damaged(path_);
    return count;
  }

 private:
  Path path_;
  Archive archive_;
  Index size_ = 0, left_ = 0;
};

}  // namespace

std::vector<Path> members_of(const Path& archive) {
  const Archive file = open_archive(archive);
  std::vector<Path> members;
  for (int status = unzGoToFirstFile(file.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(file.get())) {
    std::array<char, 256> name{};
    if (status != UNZ_OK || unzGetCurrentFileInfo64(file.get(), nullptr, name.data(), name.size() - 1,
                                                    nullptr, 0, nullptr, 0) != UNZ_OK)
      throw damaged(archive);
    if (const Path own = name.data(); own.has_stem() && !own.has_parent_path())
      members.push_back(archive / own);
  }
  std::ranges::sort(members);
  return members;
}

std::unique_ptr<ArchiveMember> open_member(const Path& member) { return std::make_unique<ZipMember>(member); }

}  // namespace pragmanet
