#pragma once

#include <optional>
#include <string>

#include "io/weights/checkpoint.hpp"

namespace pragmanet {

inline constexpr const char* kMetricsFileName = "metrics.jsonl";
inline constexpr const char* kBestFileName = "best.safetensors";
inline constexpr const char* kTimersFileName = "timers.csv";

/// Where a run keeps its files. Only one live run has it, and an earlier run's are never lost unasked.
class RunFolder {
 public:
  enum class Earlier : std::uint8_t { refuse, overwrite, resume };

  /// Refuses what it can, and writes nothing.
  RunFolder(std::optional<Path> wanted, Earlier earlier);

  /// Nothing, with a notice, if the run is to be resumed and has none.
  std::optional<Checkpoint> checkpoint() const;

  /// Creates the folder asked for or, if none was, a new runs/<time>-<model>.
  void create(const std::string& model);

  /// Throws if a run writes this file itself.
  void require_not_own(const Path& file) const;

  /// From here on the run writes. Weights that it will overwrite are set aside, beside any that failed runs
  /// set aside,
  void occupy();
  /// until it has succeeded.
  void discard_replaced() const;

  const Path& path() const { return path_.value(); }

 private:
  bool holds(const std::string& name) const;
  int first_free_turn() const;
  void lock();
  void require_room() const;

  std::optional<Path> path_;
  Earlier earlier_;
  std::optional<FileLock> lock_;
};

}  // namespace pragmanet
