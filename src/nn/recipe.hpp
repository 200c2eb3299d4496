// How a model is trained, and how its weights start.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "nn/graph.hpp"

namespace pragmanet {

enum class Schedule : std::uint8_t {
  constant,
  one_cycle,  ///< Rises in a line over the first tenth of the steps, then falls in a line towards zero.
};

const std::map<std::string, Schedule>& schedules_by_name();
std::string name_of(Schedule schedule);

/// The defaults are those of the paper's experiment, where it has one.
struct Recipe {
  Index epochs = 1;
  Index batch = 100;
  double rate = 1e-4;
  double momentum = 0.9;
  double decay = 1e-4;
  Schedule schedule = Schedule::constant;
  std::uint64_t seed = 1;
  bool shuffle = true;

  /// For step `step` of `steps`, counted from 0. It is never zero, so no step is wasted.
  double rate_at(Index step, Index steps) const;
};

/// A flat buffer of sqrt(2 / fan-in) times N(0, 1) for convolutions and U(-1, 1) for dense layers, as in the
/// paper. Biases are zero.
std::vector<float> initial_weights(const Graph& graph, std::uint64_t seed);

}  // namespace pragmanet
