#pragma once

#include <deque>
#include <set>
#include <string>

#include "train/events.hpp"

namespace pragmanet {

/// Brings what the other ranks did in a step to rank 0, on its clock. All have the same timers, and
/// every call is collective.
class OtherRanks {
 public:
  /// Spans are sent only `with_tracks`.
  explicit OtherRanks(bool with_tracks);

  /// Appends their devices and links to rank 0's own. They last until the next call.
  void add_to(StepResult& result);

 private:
  std::string pack(const StepResult& result) const;
  void unpack(const std::string& packed, StepResult& result);

  bool with_tracks_;
  Index clock_offset_ = 0;
  std::deque<std::vector<Timer>> timers_;  // By the number of a device in the job.
  std::set<std::string> span_names_;
};

}  // namespace pragmanet
