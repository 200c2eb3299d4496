#include "report/logs/run_folder.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "core/error.hpp"
#include "core/text.hpp"

namespace pragmanet {
namespace {

constexpr std::array kFileNames{kWeightsFileName, kCheckpointFileName, kBestFileName, kMetricsFileName,
                                kTimersFileName};

/// Where the weights and the checkpoint go that are the `turn`th to be set aside, counted from 1.
std::array<std::pair<const char*, std::string>, 3> names_aside(int turn) {
  const std::string stem = turn == 1 ? "replaced" : fmt::format("replaced-{}", turn);
  return {{{kCheckpointFileName, stem + "-checkpoint.safetensors"},
           {kWeightsFileName, stem + ".safetensors"},
           {kBestFileName, stem + "-best.safetensors"}}};
}

/// False if it was there already.
bool create_folder(const Path& folder) {
  std::error_code error;
  const bool created = std::filesystem::create_directories(folder, error);
  if (error)
    throw Error("cannot create the folder {}: {}; name another with --out", folder.string(), error.message());
  return created;
}

}  // namespace

RunFolder::RunFolder(std::optional<Path> wanted, Earlier earlier)
    : path_(std::move(wanted)), earlier_(earlier) {
  if (holds(kMetricsFileName)) lock();
  require_room();
}

bool RunFolder::holds(const std::string& name) const {
  std::error_code unreadable;
  return path_ && std::filesystem::exists(*path_ / name, unreadable);
}

void RunFolder::lock() {
  if (!lock_.emplace(path() / kMetricsFileName).is_held())
    throw Error("another live run is writing to {}; wait for it, or name another folder with --out",
                path().string());
}

/// A run saves its checkpoint before its weights, so weights alone are none of its own.
void RunFolder::require_room() const {
  if (earlier_ == Earlier::resume && holds(kWeightsFileName) && !holds(kCheckpointFileName)) {
    throw Error("{} has weights but no checkpoint to resume; start from them with --init, and another --out",
                path().string());
  }
  for (const char* name : kFileNames) {
    if (earlier_ != Earlier::refuse || !holds(name)) continue;
    throw Error("{} holds an earlier run's {}; name another folder with --out, or give {}--overwrite",
                path().string(), name, holds(kCheckpointFileName) ? "--resume or " : "");
  }
}

std::optional<Checkpoint> RunFolder::checkpoint() const {
  if (earlier_ != Earlier::resume) return std::nullopt;
  if (holds(kCheckpointFileName)) return load_checkpoint(path() / kCheckpointFileName);
  notice(fmt::format("{} has no checkpoint, so the run starts afresh", path().string()));
  return std::nullopt;
}

void RunFolder::create(const std::string& model) {
  if (path_) create_folder(*path_);
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%Y%m%d-%H%M%S", std::localtime(&now));
  for (int attempt = 1; !path_; ++attempt) {
    const Path folder =
        fmt::format("runs/{}{}-{}", time.data(), attempt > 1 ? fmt::format(".{}", attempt) : "", model);
    if (create_folder(folder)) path_ = folder;
  }
}

void RunFolder::require_not_own(const Path& file) const {
  for (const char* name : kFileNames) {
    if (std::filesystem::weakly_canonical(path() / name) == std::filesystem::weakly_canonical(file))
      throw Error("{} is one of the run's own files; choose another name", file.string());
  }
}

void RunFolder::occupy() {
  if (!lock_) {
    lock();
    if (!std::filesystem::is_empty(path() / kMetricsFileName))
      throw Error("another run wrote to {} while this one was starting; name another folder with --out",
                  path().string());
  }
  if (earlier_ != Earlier::overwrite) return;
  for (const auto& [name, aside] : names_aside(first_free_turn())) {
    if (holds(name)) std::filesystem::rename(path() / name, path() / aside);
  }
}

int RunFolder::first_free_turn() const {
  int turn = 1;
  while (std::ranges::any_of(names_aside(turn), [&](const auto& names) { return holds(names.second); }))
    ++turn;
  return turn;
}

void RunFolder::discard_replaced() const {
  if (earlier_ != Earlier::overwrite) return;
  for (int turn = first_free_turn() - 1; turn > 0; --turn) {
    for (const auto& [name, aside] : names_aside(turn)) std::filesystem::remove(path() / aside);
  }
}

}  // namespace pragmanet
