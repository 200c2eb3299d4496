// Each kernel's time beside the least that its device could take.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "backend/ceilings.hpp"
#include "report/step_times.hpp"
#include "train/execution.hpp"

namespace pragmanet {

class Roofline {
 public:
  /// Measures the first device's ceilings, unless the timers are off and there will be no rows.
  Roofline(const Execution& execution, const StepTimes& times);

  /// The table, the warm-up, and the time of a step.
  void print(const StepTimes& times) const;
  nlohmann::ordered_json json(const StepTimes& times) const;

 private:
  struct Limit {
    const char* name;
    double ms;
  };

  /// Whichever of arithmetic, memory and launches must take the longest.
  Limit limit_of(const KernelTime& kernel) const;
  void print_table(const std::vector<KernelTime>& kernels) const;

  Precision precision_;
  std::optional<Ceilings> ceilings_;
};

/// "12.345 ms per batch of 100, ..."
void print_step_time(const StepTimes& times);

}  // namespace pragmanet
