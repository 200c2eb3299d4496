#include "data/formats/idx_file.hpp"

#include <array>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace pragmanet {
namespace {

constexpr std::uint8_t kUnsignedBytes = 0x08;

}  // namespace

IdxFile::IdxFile(Path path) : path_(std::move(path)), file_(path_) {
  std::array<std::uint8_t, 4> word{};
  const Index length = read_some(word);
  if (length < 4 || word[0] != 0 || word[1] != 0) {
    const std::string start(word.begin(), word.begin() + length);
    const char* found = length == 0                            ? "it is empty"
                        : start.find('<') != std::string::npos ? "it looks like a web page"
                        : start.starts_with("\x1f\x8b")        ? "it was compressed twice"
                                                               : "it holds something else";
    throw Error("{} should start with an IDX header, but {}; download it again", path_.string(), found);
  }
  if (word[2] != kUnsignedBytes) {
    throw Error("{} holds IDX elements of type {:#04x}; only unsigned bytes (0x08) are read", path_.string(),
                word[2]);
  }
  if (word[3] > limits::kAxes)
    throw Error("{} has {} axes, and the limit is {}", path_.string(), word[3], limits::kAxes);
  extents_.resize(word[3]);
  for (Index& extent : extents_) {
    if (read_some(word) < 4) throw Error("{} ends inside its IDX header; download it again", path_.string());
    for (const std::uint8_t byte : word) extent = extent * 256 + byte;
    promised_ *= extent;
  }
  const Index stored = size_of_file(path_);
  const bool plain = !file_.is_compressed();
  const Index payload = stored - 4 * (1 + std::ssize(extents_));
  if (plain ? promised_ != payload : promised_ > file_.most_bytes()) {
    throw Error("{} should hold {:.0f} bytes after its header, but holds {}{}; download it again",
                path_.string(), promised_, plain ? payload : stored, plain ? "" : " compressed ones");
  }
}

void IdxFile::read(std::span<std::uint8_t> elements) {
  const Index length = read_some(elements);
  delivered_ += length;
  if (length < std::ssize(elements)) {
    throw Error("{} should hold {:.0f} bytes after its header, but holds {}; download it again",
                path_.string(), promised_, delivered_);
  }
}

void IdxFile::finish() {
  if (std::array<std::uint8_t, 1> more{}; read_some(more) > 0) {
    throw Error("{} should hold {:.0f} bytes after its header, but holds more; download it again",
                path_.string(), promised_);
  }
}

}  // namespace pragmanet
