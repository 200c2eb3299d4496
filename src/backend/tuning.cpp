#include "backend/tuning.hpp"

#include <algorithm>
#include <vector>

namespace pragmanet {

Index fastest_of(Index count, const std::function<double(Index)>& ms_of) {
  constexpr int kRounds = 5;
  constexpr double kPatienceMs = 100, kNoise = 0.03;
  std::vector<std::vector<double>> times(count);
  double spent = 0;
  for (int round = 0; round < kRounds && spent < kPatienceMs; ++round) {
    for (Index i = 0; i < count; ++i) spent += times[i].emplace_back(ms_of(i));
  }
  std::vector<double> medians(count);
  for (Index i = 0; i < count; ++i) {
    std::ranges::sort(times[i]);
    medians[i] = times[i][(times[i].size() - 1) / 2];
  }
  const auto best = std::ranges::min_element(medians);
  return *best < (1 - kNoise) * medians.front() ? best - medians.begin() : 0;
}

}  // namespace pragmanet
