#pragma once

#include "train/events.hpp"

namespace pragmanet {

/// On standard error: a bar that redraws itself or, off a terminal, a plain line for each tenth of the run.
/// Each epoch ends on a line of standard output, unless `epoch_lines` is off.
class Progress final : public Observer {
 public:
  explicit Progress(Index epochs, bool epoch_lines = true);
  ~Progress() override { erase_bar(); }

  void on_step(const StepEvent& event) override;
  void on_epoch(const EpochEvent& event) override;

 private:
  void erase_bar() const;

  Index epochs_;
  bool epoch_lines_, terminal_;
  Stopwatch since_start_, since_shown_;
  Index taken_ = 0;   // Steps, since it started.
  Index images_ = 0;  // Since the last showing, and
  double loss_ = 0;   // the sum of their losses.
};

}  // namespace pragmanet
