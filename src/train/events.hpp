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
  Track track;

  /// Through copies: to the device, from it, and from its peers.
  Index bytes_moved() const {
    Index bytes = 0;
    for (const Span& span : track) bytes += span.bytes;
    return bytes;
  }
};

struct StepResult {
  Index images = 0;
  double loss = 0;  ///< The batch's mean, before the update.
  Range ns;         ///< By the wall clock, over all devices.
  std::vector<DeviceStep> devices;

  double ms() const { return to_ms(ns.size()); }
};

/// All counts start at 0.
struct StepEvent {
  Index epoch, batch;
  Index step, steps;  ///< Over the whole run.
  double rate;
  const StepResult& result;
};

struct Evaluation;

struct EpochEvent {
  Index epoch, epochs;
  Index images;
  double loss;
  double ms;
  const Evaluation* test;  ///< Null unless the test images were scored after this epoch.
  const char* tested_on;   ///< "test" or "validation".
  bool reached_target;     ///< Then it is the last.
};

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void before_step(Index /*step*/) {}
  virtual void on_step(const StepEvent&) {}
  virtual void on_epoch(const EpochEvent&) {}
};

}  // namespace pragmanet
