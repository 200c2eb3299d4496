#pragma once

#include <chrono>
#include <utility>

#include "core/index.hpp"

namespace pragmanet {

/// The host's steady clock, which on Linux is the CLOCK_MONOTONIC that perf can stamp its samples with.
inline Index now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

constexpr double to_ms(Index ns) { return static_cast<double>(ns) / 1e6; }

/// In milliseconds. The work to be timed must be complete first.
class Stopwatch {
 public:
  double elapsed() const { return to_ms(now_ns() - start_); }

  /// The elapsed time; the next lap starts at the same instant, so laps leave no gaps.
  double lap() {
    const Index previous = std::exchange(start_, now_ns());
    return to_ms(start_ - previous);
  }

 private:
  Index start_ = now_ns();
};

}  // namespace pragmanet
