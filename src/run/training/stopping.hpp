#pragma once

#include <optional>
#include <string>

#include "device/stopwatch.hpp"

namespace pragmanet::run {

/// Decides when a run must save and end before its last step: at a signal, or ahead of a time limit.
class Stopping {
 public:
  /// From here on a scheduler's warning, SIGUSR1, is held until a step has been taken.
  static void hold_warnings();

  /// `seconds` count from the program's start.
  explicit Stopping(std::optional<double> seconds) : seconds_(seconds) {}

  /// From here on SIGTERM and SIGINT are held too, though a second SIGINT ends the program at once.
  void start_training();

  /// All is saved, so from here on SIGTERM and SIGINT end the program at once.
  static void end_training();

  /// Whether there is time for so much more work: no signal has come, and the limit is further off.
  bool leaves(double ms) const;

  /// Collective, after every step: whether any rank must stop.
  bool is_due();

  /// How long the latest checkpoint took.
  void note_saving(double ms) { saving_ms_ = ms; }

  /// "SIGTERM", or "--max-time".
  std::string reason() const;

  /// Whether it came as planned: at the time limit, or at the warning that a scheduler was asked for.
  bool was_planned() const;

 private:
  std::optional<double> seconds_;
  Stopwatch since_asked_;
  double longest_gap_ms_ = 0, saving_ms_ = 0;
  int reason_ = 0;
};

}  // namespace pragmanet::run
