#pragma once

#include <vector>

#include "device/nvidia/card.hpp"

namespace pragmanet::nvidia {

/// Issues a list of commands that comes again in every step. Runs of commands that have never changed become
/// CUDA graphs, and the others, such as a launch that takes the step's number or the rate, are issued one by
/// one between those. A graph is launched only after its commands have been compared, so no argument can go
/// stale.
class Replay {
 public:
  void issue(const Card& card, const std::vector<Command>& commands);

 private:
  struct Entry {
    std::vector<std::uint64_t> words;
    bool varies = false;
    Handle graph;  ///< Of the run that starts here.
  };

  /// Returns false if a command has changed for the first time.
  bool compare(const std::vector<Command>& commands);

  std::vector<Entry> entries_;
};

}  // namespace pragmanet::nvidia
