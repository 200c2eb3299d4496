#include "backend/tuning.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace pragmanet {
namespace {

TEST(Tuning, PicksThePlantedBest) {
  for (Index best = 0; best < 7; ++best)
    EXPECT_EQ(fastest_of(7, [&](Index i) { return i == best ? 0.9 : 1.0 + i / 100.0; }), best);
}

TEST(Tuning, KeepsTheDefaultAgainstAGainThatCouldBeNoise) {
  EXPECT_EQ(fastest_of(3, [](Index i) { return i == 2 ? 0.98 : 1.0; }), 0);
}

TEST(Tuning, IsNotMisledByOneLuckyOrOneDisturbedRound) {
  const std::vector<std::vector<double>> times{{1, 1, 1, 1, 1}, {0.1, 1, 1, 1, 1}, {0.8, 9, 0.8, 0.8, 0.8}};
  std::vector<int> rounds(3);
  EXPECT_EQ(fastest_of(3, [&](Index i) { return times[i].at(rounds[i]++); }), 2);
}

TEST(Tuning, TimesASlowProductOnlyOnceWithEachCandidate) {
  int calls = 0;
  const auto slow = [&](Index i) {
    ++calls;
    return 500.0 - 100 * i;
  };
  EXPECT_EQ(fastest_of(4, slow), 3);
  EXPECT_EQ(calls, 4);
}

}  // namespace
}  // namespace pragmanet
