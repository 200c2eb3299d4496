#pragma once

#include <string>
#include <vector>

#include "core/files.hpp"
#include "train/events.hpp"

namespace pragmanet {

/// Steps as Chrome's trace events, for Perfetto. The file is whole JSON after every step, so that a run that
/// is killed still leaves a trace.
class Trace {
 public:
  static constexpr Index kLargestFile = 100'000'000;

  /// Replaces an earlier trace, but no other file. A rank has these tracks.
  Trace(const Path& path, const std::vector<std::vector<std::string>>& tracks,
        Index largest_file = kLargestFile);

  /// A rank's devices, and then any link, are its tracks from `first_track` on.
  void add(Index step, const StepResult& result, Index first_track);

 private:
  void append(const std::string& events);

  Path path_;
  OutputFile file_;
  Index origin_ns_ = now_ns();
  Index room_;
};

}  // namespace pragmanet
