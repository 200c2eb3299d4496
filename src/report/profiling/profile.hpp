#pragma once

#include <optional>
#include <vector>

#include "device/capture.hpp"
#include "report/profiling/trace.hpp"
#include "train/execution.hpp"

namespace pragmanet {

/// Shows some of a run's steps to profilers, and to the trace if there is one.
class Profile final : public Observer {
 public:
  /// `executions` each take every step in turn. `wanted` is all of the run's `steps` by default.
  Profile(const std::vector<Execution>& executions, Index steps, std::optional<Range> wanted,
          const std::optional<Path>& trace);

  void before_step(Index step) override;
  void on_step(const StepEvent& event) override { add(event.step, event.result, 0); }
  void add(Index step, const StepResult& result, Index execution);
  void stop() { capture_.reset(); }

 private:
  Range wanted_;
  Index executions_, tracks_each_ = 0;
  bool on_gpu_;
  std::optional<Trace> trace_;
  std::optional<Capture> capture_;
};

}  // namespace pragmanet
