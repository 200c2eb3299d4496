// What training tells the world. Turning it into text is `report`'s business.
#pragma once

#include <span>
#include <vector>

#include "nn/timing.hpp"

namespace pragmanet {

/// One device's part in a step.
struct DeviceStep {
  Index images = 0;
  double ms = 0;  ///< All its work, without its waits for other devices.
  std::span<const Timer> timers;
};

struct StepResult {
  Index images = 0;
  double loss = 0;  ///< The batch's mean, before the update.
  double ms = 0;    ///< By the wall clock, over all devices.
  std::vector<DeviceStep> devices;
};

/// All counts start at 0.
struct StepEvent {
  Index epoch, batch;
  Index step, steps;  ///< Over the whole run.
  double rate;
  const StepResult& result;
};

struct EpochEvent {
  Index epoch, epochs;
  Index images;
  double loss;
  double ms;
};

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void on_step(const StepEvent&) {}
  virtual void on_epoch(const EpochEvent&) {}
};

}  // namespace pragmanet
