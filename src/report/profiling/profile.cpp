#include "report/profiling/profile.hpp"

#include "cluster/cluster.hpp"
#include "core/error.hpp"

namespace pragmanet {

Profile::Profile(const std::vector<Execution>& executions, Index steps, std::optional<Range> wanted,
                 const std::optional<Path>& trace)
    : wanted_(wanted.value_or(Range{0, steps})),
      executions_(std::ssize(executions)),
      on_gpu_(executions.front().on_gpu()) {
  if (wanted_.begin >= steps) {
    throw Error("--profile-steps starts at step {}, but this run has only steps 0 to {}", wanted_.begin,
                steps - 1);
  }
  wanted_.end = std::min(wanted_.end, steps);
  if (!trace || !cluster::place().is_root()) return;
  std::vector<std::vector<std::string>> tracks(cluster::place().size);
  for (const Execution& execution : executions) {
    for (std::size_t rank = 0, number = 0; rank < tracks.size(); ++rank) {
      for (const Device& device : execution.devices) {
        const std::string label = execution.labels.empty() ? device.label() : execution.labels[number];
        tracks[rank].push_back(fmt::format("device {}: {}, {}", number++, label, execution.backend));
      }
      if (execution.link) tracks[rank].push_back("link: " + execution.link->name());
    }
  }
  tracks_each_ = std::ssize(tracks.front()) / executions_;
  trace_.emplace(*trace, tracks);
}

void Profile::before_step(Index step) {
  if (step >= wanted_.begin && step < wanted_.end && !capture_) capture_.emplace(on_gpu_);
}

void Profile::add(Index step, const StepResult& result, Index execution) {
  if (!capture_) return;
  if (step + 1 == wanted_.end && execution + 1 == executions_) stop();
  if (trace_) trace_->add(step, result, execution * tracks_each_);
}

}  // namespace pragmanet
