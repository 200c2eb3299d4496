#include "data/survey.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "core/checksum.hpp"
#include "core/text.hpp"

namespace pragmanet {
namespace {

/// Samples of one size in a file without a name, which goes with the process.
class Spool {
 public:
  explicit Spool(const Samples& samples)
      : source_(samples.source),
        value_bytes_(samples.sample_bytes()),
        target_bytes_(bytes_of<float>(samples.target_size)) {
    const char* chosen = std::getenv("TMPDIR");
    folder_ = chosen && *chosen ? chosen : "/var/tmp";  // /tmp is often memory.
    std::string name = folder_ + "/pragmanet-XXXXXX";
    file_ = mkstemp(name.data());
    if (file_ < 0) fail();
    unlink(name.c_str());
  }
  Spool(const Spool&) = delete;
  ~Spool() { close(file_); }

  const std::string& folder() const { return folder_; }

  void write(Index sample, std::uint8_t* values, float* targets) const {
    transfer(pwrite, sample, values, targets);
  }
  void read(Index sample, std::uint8_t* values, float* targets) const {
    transfer(pread, sample, values, targets);
  }

 private:
  template <class Call>
  void transfer(Call call, Index sample, std::uint8_t* values, float* targets) const {
    Index place = sample * (value_bytes_ + target_bytes_);
    for (auto [bytes, left] : {std::pair(values, value_bytes_),
                               std::pair(reinterpret_cast<std::uint8_t*>(targets), target_bytes_)}) {
      for (Index done = 0; left > 0; bytes += done, place += done, left -= done) {
        done = call(file_, bytes, left, place);
        if (done <= 0) fail();
      }
    }
  }

  [[noreturn]] void fail() const {
    throw Error("cannot unpack {} into {}: {}; set TMPDIR to a folder with room, or unpack it yourself",
                source_.string(), folder_, std::strerror(errno));
  }

  Path source_;
  std::string folder_;
  Index value_bytes_, target_bytes_;
  int file_ = -1;
};

}  // namespace

void survey(Samples& samples, const Ranks& ranks) {
  if (!samples.checksums.empty()) return;
  const auto spool = samples.sequential ? std::make_shared<const Spool>(samples) : nullptr;
  if (spool) {
    notice(fmt::format("{} is compressed, so {} are unpacked into {} for the run", samples.source.string(),
                       byte_size(samples.whole_bytes()), spool->folder()));
  }
  const Ranks readers = spool ? Ranks{} : ranks;  // Each needs a whole spool.
  samples.checksums.resize(samples.count);
  on_all_threads(readers.share_of(samples.count), [&](Range part) {
    const Samples::Reader read = samples.open();
    std::vector<std::uint8_t> values(samples.sample_bytes());
    std::vector<float> targets(samples.target_size);
    for (Index n = part.begin; n < part.end; ++n) {
      read(n, values.data(), targets.data());
      samples.checksums[n] = {checksum(values), checksum(targets)};
      if (spool) spool->write(n, values.data(), targets.data());
    }
  });
  readers.complete(samples.checksums);
  if (!spool) return;
  samples.sequential = false;
  samples.open = [spool] { return std::bind_front(&Spool::read, spool); };
}

Samples::Checksums checksums_of(const Samples& samples) {
  if (!samples.is_streamed()) return {checksum(samples.bytes()), checksum(samples.targets)};
  Samples::Checksums all;
  for (const auto& [values, targets] : samples.checksums) {
    all.values = crc32_combine(all.values, values, samples.sample_bytes());
    all.targets = crc32_combine(all.targets, targets, bytes_of<float>(samples.target_size));
  }
  return all;
}

}  // namespace pragmanet
