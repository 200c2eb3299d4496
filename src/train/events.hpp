// What training tells the world. Turning it into text is `report`'s business.
#pragma once

#include <functional>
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
  Index bytes_moved = 0;  ///< Through copies: to the device, from it, and from its peers.
  Index rank = 0;
};

struct RankStep {
  Range ns;
  double waited_ms = 0;  ///< For the sum of the gradients, once its own were ready. The slowest waits least.
  Track link;
};

struct StepResult {
  Index images = 0;
  double loss = 0;        ///< The batch's mean, before the update.
  Index faulty_rank = 0;  ///< If that isn't finite, the first rank whose part isn't.
  Range ns;               ///< By the wall clock, over all devices.

  // Rank 0 has everybody's, and another rank only its own.
  std::vector<DeviceStep> devices;
  std::vector<RankStep> ranks;  ///< None without other ranks.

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
  double test_ms = 0;
  const Evaluation* second_test = nullptr;  ///< Of the test samples, besides the validation ones.
  double second_test_ms = 0;
  std::function<double()> penalty;  ///< Fetches the weights, and gives what their decay adds to a loss.
};

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void before_epoch(Index /*epoch*/) {}
  virtual void before_step(Index /*step*/) {}
  virtual void on_step(const StepEvent&) {}
  virtual void on_epoch(const EpochEvent&) {}

  /// Asked after every step.
  virtual bool asks_to_stop() const { return false; }
};

}  // namespace pragmanet
