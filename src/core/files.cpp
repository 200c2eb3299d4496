#include "core/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "core/error.hpp"
#include "core/text.hpp"

namespace pragmanet {

Index size_of_file(const Path& path) {
  std::error_code error;
  const auto size = static_cast<Index>(std::filesystem::file_size(path, error));
  if (error) throw Error("cannot read {}: {}", path.string(), error.message());
  return size;
}

std::string read_bytes(const Path& path, Range bytes) {
  std::string content(bytes.size(), '\0');
  if (!std::ifstream(path, std::ios::binary).seekg(bytes.begin).read(content.data(), bytes.size()))
    throw Error("cannot read {}: {}", path.string(), std::strerror(errno));
  return content;
}

std::string read_file(const Path& path, Index limit) {
  const Index size = size_of_file(path);
  if (size > limit)
    throw Error("{} has {} bytes, and the limit for such a file is {}", path.string(), size, limit);
  return read_bytes(path, {0, size});
}

void replace_file(const Path& path, std::string_view content) {
  const Path partial = path.string() + ".partial";
  try {
    OutputFile file(partial);
    file.write(content);
    file.sync();
    if (std::rename(partial.c_str(), path.c_str()) != 0)
      throw Error("cannot write {}: {}", path.string(), std::strerror(errno));
  } catch (...) {
    std::error_code ignored;
    std::filesystem::remove(partial, ignored);
    throw;
  }
  // Or a power cut could undo the renaming. Not every file system can do this.
  const int folder = open(std::filesystem::absolute(path).parent_path().c_str(), O_RDONLY);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

Path cache_file(const std::string& name) {
  const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  if (!(cache && *cache) && !(home && *home)) throw Error("there is no cache folder");
  const Path folder = (cache && *cache ? Path(cache) : Path(home) / ".cache") / "pragmanet";
  std::filesystem::create_directories(folder);
  return folder / name;
}

FileLock::FileLock(const Path& path) : file_(std::fopen(path.c_str(), "ae"), std::fclose) {
  if (!file_) throw Error("cannot write {}: {}", path.string(), std::strerror(errno));
  if (flock(fileno(file_.get()), LOCK_EX | LOCK_NB) == 0) return;
  held_ = errno != EWOULDBLOCK;
  if (held_)
    notice(fmt::format("{} can't be locked ({}), so take care to start no other run on it", path.string(),
                       std::strerror(errno)));
}

OutputFile::OutputFile(Path path, Index kept)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), kept > 0 ? "r+b" : "wb"), std::fclose) {
  if (!file_) fail();
  if (kept > 0 && (ftruncate(fileno(file_.get()), kept) != 0 || std::fseek(file_.get(), kept, SEEK_SET) != 0))
    fail();
}

void OutputFile::write(std::string_view content) {
  if (std::fwrite(content.data(), 1, content.size(), file_.get()) != content.size()) fail();
  if (std::fflush(file_.get()) != 0) fail();
}

void OutputFile::sync() {
  if (fsync(fileno(file_.get())) != 0) fail();
}

void OutputFile::step_back(Index bytes) {
  if (std::fseek(file_.get(), -bytes, SEEK_CUR) != 0) fail();
}

void OutputFile::fail() const { throw Error("cannot write {}: {}", path_.string(), std::strerror(errno)); }

}  // namespace pragmanet
