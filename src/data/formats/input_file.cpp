#include "data/formats/input_file.hpp"

#include <cerrno>
#include <cstring>

#include <algorithm>
#include <array>
#include "core/error.hpp"
#include "core/limits.hpp"

namespace pragmanet {
namespace {

constexpr double kBestDeflateRatio = 1032;

}  // namespace

InputFile::InputFile(Path path) : path_(std::move(path)) {
  if (std::error_code missing; std::filesystem::is_regular_file(path_.parent_path(), missing)) {
    member_ = open_member(path_);
    return;
  }
  file_.reset(gzopen(path_.c_str(), "rb"));
  if (!file_) throw Error("cannot read {}: {}", path_.string(), std::strerror(errno));
  gzbuffer(file_.get(), 1 << 14);
}

double InputFile::most_bytes() const {
  if (member_)
    return std::min<double>(member_->size(), size_of_file(path_.parent_path()) * kBestDeflateRatio);
  return size_of_file(path_) * (is_compressed() ? kBestDeflateRatio : 1);
}

void InputFile::require_health() {
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) throw Error("cannot read {}: {}", path_.string(), std::strerror(errno));
  if (status != Z_OK) {
    throw Error("the gzip data of {} is {}; download it again", path_.string(),
                status == Z_BUF_ERROR ? "cut short" : "damaged");
  }
}

/// Text has no header whose promise could be checked before it is read.
void InputFile::require_modest_expansion() {
  if (position() < next_expansion_check_) return;
  next_expansion_check_ = position() + (1 << 16);
  if (is_compressed() && position() > limits::kSpareText + limits::kTextExpansion * gzoffset(file_.get())) {
    throw Error("{} unpacks to over {} times its size, which is the limit for text; unpack it",
                path_.string(), limits::kTextExpansion);
  }
}

Index InputFile::read_some(void* bytes, Index count) {
  if (member_) {
    count = member_->read_some(bytes, count);
    member_position_ += count;
    return count;
  }
  const auto length = static_cast<Index>(gzfread(bytes, 1, count, file_.get()));
  require_health();
  return length;
}

void InputFile::read(void* bytes, Index count) {
  if (read_some(bytes, count) < count)
    throw Error("{} was cut short, at byte {}", path_.string(), position());
}

bool InputFile::read_line(std::string& line) {
  gzFile file = file_.get();
  line.clear();
  int letter = 0;
  while ((letter = gzgetc(file)) >= 0 && letter != '\n' && letter != '\r') {
    if (std::ssize(line) == limits::kLine)
      throw Error("{} has a line longer than the limit of 32 MiB", path_.string());
    line += static_cast<char>(letter);
  }
  if (const int next = letter == '\r' ? gzgetc(file) : '\n'; next >= 0 && next != '\n') gzungetc(next, file);
  require_health();
  require_modest_expansion();
  return letter >= 0 || !line.empty();
}

void InputFile::seek(Index position) {
  if (member_ && position < member_position_) *this = InputFile(path_);
  while (member_ && member_position_ < position) {
    std::array<char, 1 << 14> passed;
    read(passed.data(), std::min(position - member_position_, std::ssize(passed)));
  }
  if (position != this->position() && gzseek(file_.get(), position, SEEK_SET) < 0)
    throw Error("cannot read {} from byte {}", path_.string(), position);
}

}  // namespace pragmanet
