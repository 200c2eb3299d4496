#include "report/profiling/step_times.hpp"

#include <gmock/gmock.h>

namespace pragmanet {
namespace {

TEST(StepTimes, OfALongRunGiveTheMedianOfAllOfIt) {
  constexpr Index kSteps = 10'001;
  std::array<Timer, 1> timers{{{.name = "conv", .layers = {0, 1}, .calls = 1}}};
  const StepResult step{.images = 1, .devices = {{.timers = timers}}};
  StepTimes times;
  for (Index i = 0; i < kSteps; ++i) {
    timers[0].ms = i == 0 ? 1e6 : i;
    times.add(step);
  }
  EXPECT_EQ(times.steady_steps(), kSteps - 1);
  EXPECT_EQ(times.kernels().front().warm_up_ms, 1e6);
  EXPECT_NEAR(times.kernels().front().ms.median, 5000, 8);
}

}  // namespace
}  // namespace pragmanet
