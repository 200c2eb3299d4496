// What a device did in a step, and when. Timers, the trace and NVTX all get their stretches from here, so
// they share names and cannot disagree.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "device/nvtx/nvtx.hpp"
#include "device/stopwatch.hpp"

namespace pragmanet {

struct Span {
  enum class Kind : std::uint8_t { step, phase, kernel, transfer };

  const char* name;  ///< It outlives the span.
  Kind kind;
  Index bytes = 0;  ///< Of a transfer.
  Range ns;         ///< Readings of now_ns.
};

/// Spans in the order of their starts, so that each comes before those inside it.
using Track = std::vector<Span>;

/// For as long as it lives, this thread's work is recorded on `track`. Work outside a step is on none.
class Recording {
 public:
  explicit Recording(Track& track) : outer_(std::exchange(current_, &track)) {}
  Recording(const Recording&) = delete;
  ~Recording() { current_ = outer_; }

  static Track* current() { return current_; }

 private:
  static inline thread_local Track* current_ = nullptr;
  Track* outer_;
};

/// Names the work for a profiler, without timing it: it may only be queued when this returns.
template <class Work>
void annotate(const char* name, const Work& work) {
  if (!Recording::current()) return work();
  struct Pushed {
    ~Pushed() { nvtx::pop(); }
  };
  nvtx::push(name);
  const Pushed pushed;
  work();
}

/// Names, times and records work that is complete on return. Returns its milliseconds.
template <class Work>
double record(const Span& span, const Work& work) {
  Track* const track = Recording::current();
  const std::size_t place = track ? track->size() : 0;
  if (track) track->push_back(span);
  Range ns;
  annotate(span.name, [&] {
    ns.begin = now_ns();
    work();
    ns.end = now_ns();
  });
  if (track) (*track)[place].ns = ns;
  return to_ms(ns.size());
}

}  // namespace pragmanet
