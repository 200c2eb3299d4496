#pragma once

#include <chrono>
#include <utility>

namespace pragmanet {

/// Reads the host's steady clock, in milliseconds. The work to be timed must be complete first.
class Stopwatch {
 public:
  double elapsed() const { return Milliseconds(Clock::now() - start_).count(); }

  /// The elapsed time; the next lap starts at the same instant, so laps leave no gaps.
  double lap() {
    const Clock::time_point previous = std::exchange(start_, Clock::now());
    return Milliseconds(start_ - previous).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Milliseconds = std::chrono::duration<double, std::milli>;

  Clock::time_point start_ = Clock::now();
};

}  // namespace pragmanet
