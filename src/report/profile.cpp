#include "report/profile.hpp"

#include "core/error.hpp"
#include "core/text.hpp"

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
  if (!trace) return;
  std::vector<std::string> tracks;
  for (const Execution& execution : executions) {
    for (std::size_t i = 0; i < execution.devices.size(); ++i)
      tracks.push_back(fmt::format("device {}: {}, {}", i, execution.devices[i].label(), execution.backend));
  }
  trace_.emplace(*trace, tracks);
}

void Profile::before_step(Index step) {
  if (step == wanted_.begin) capture_.emplace(on_gpu_);
}

void Profile::add(Index step, const StepResult& result, Index execution) {
  if (!capture_) return;
  if (step + 1 == wanted_.end && execution + 1 == executions_) stop();
  if (trace_) trace_->add(step, result, execution * std::ssize(result.devices));
}

}  // namespace pragmanet
