// Each kernel's time beside the least that its device could take.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "backend/ceilings.hpp"
#include "device/host/cores.hpp"
#include "report/profiling/step_times.hpp"
#include "train/execution.hpp"

namespace pragmanet {

class Roofline {
 public:
  /// Measures the first device's ceilings, unless the timers are off and there will be no rows.
  static Roofline measured(const Execution& execution, const StepTimes& times);

  /// Takes the ceilings that were stored for this machine. If there are none, and they may not be measured
  /// now, the table lacks them.
  static Roofline stored(const Execution& execution, bool may_measure);

  /// The table, the warm-up, and the time of a step.
  void print(const StepTimes& times) const;
  nlohmann::ordered_json json(const StepTimes& times) const;

 private:
  struct Limit {
    const char* name;
    double ms;
    bool cached = false;  ///< It outran the memory.
  };

  explicit Roofline(const Execution& execution)
      : precision_(execution.options.precision),
        timed_(execution.timers),
        groups_(execution.devices.front().is_host()
                    ? std::ssize(CoreGroup::for_replicas(std::ssize(execution.devices)))
                    : 0) {}

  /// Those that one replica has to itself.
  Ceilings own_ceilings() const;
  /// A kernel that beats one shows that it was measured too low.
  Ceilings ceilings_over(const std::vector<KernelTime>& kernels) const;
  /// Whichever of arithmetic, memory and launches must take the longest.
  Limit limit_of(const KernelTime& kernel, const Ceilings& ceilings) const;
  void print_table(const std::vector<KernelTime>& kernels) const;

  Precision precision_;
  bool timed_;
  Index groups_;  // Of the host's cores, if replicas have one each.
  std::optional<Ceilings> ceilings_;
  bool earlier_ = false;  // Whether another run measured them.
};

/// "12.345 ms per batch of 100, ..."
void print_step_time(const StepTimes& times);

// Measuring ceilings takes seconds and up to 1 GB, so the user's cache folder keeps them.

/// Of the first device, if they were measured on this host with the same compiler, tile, threads and ranks.
std::optional<Ceilings> stored_ceilings(const Execution& execution);

/// Measures them now, and stores the best of these and any earlier ones, which a busy machine can't lower.
Ceilings measure_and_store_ceilings(const Execution& execution, int attempts);

}  // namespace pragmanet
