// The rule of `bench --baseline`, on made-up times.
#include "report/profiling/baseline.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <numeric>

namespace pragmanet {
namespace {

using Json = nlohmann::ordered_json;
using testing::ElementsAre;
using testing::IsEmpty;

/// A result whose rows a, b, c... take these times, each with the same relative spread.
Json result_of(const std::vector<double>& times, double spread, double pace = 100) {
  Json result{{"format_version", 1}, {"model", "m"}, {"parameters", 1},    {"batch", 1},
              {"backend", "tuned"},  {"steps", 20},  {"pace_gflops", pace}};
  const double step = std::reduce(times.begin(), times.end());
  for (std::size_t i = 0; i < times.size(); ++i) {
    result["kernels"].push_back({{"name", std::string(1, 'a' + i)},
                                 {"pass", "forward"},
                                 {"ms", times[i]},
                                 {"share", times[i] / step},
                                 {"share_spread", spread * times[i] / step}});
  }
  result.update({{"ms_per_batch", step}, {"ms_spread", spread * step}});
  return result;
}

std::vector<std::string> verdicts(const Json& before, const Json& now) {
  const Path path = testing::TempDir() + "baseline-" + std::to_string(getpid());
  replace_file(path, before.dump());
  const Json comparison = Baseline(path).compare(now);
  std::filesystem::remove(path);
  std::vector<std::string> found;
  for (const Json& row : comparison["rows"]) {
    const std::string name = row["name"], verdict = row["verdict"];
    if (!verdict.empty()) found.push_back(fmt::format("{} {}", name, verdict));
  }
  return found;
}

std::vector<double> usual(double factor = 1) {
  return {10 * factor, 60 * factor, 70 * factor, 30 * factor, 20 * factor, 0.1 * factor};
}

TEST(Baseline, FlagsADelayInItsRowAloneEvenWhileTheMachineDrifts) {
  for (const double drift : {0.9, 1.0, 1.1}) {
    std::vector<double> times = usual(drift);
    times[3] *= 1.2;
    EXPECT_THAT(verdicts(result_of(usual(), 0.025), result_of(times, 0.025)), ElementsAre("d slower"))
        << drift;
  }
}

TEST(Baseline, BlamesTheMachineWhenItsPaceChangedAsMuch) {
  EXPECT_THAT(verdicts(result_of(usual(), 0.002), result_of(usual(1.25), 0.002, 80)), IsEmpty());
}

TEST(Baseline, FlagsAGainInEveryRowOnASteadyMachine) {
  EXPECT_THAT(verdicts(result_of(usual(), 0.002), result_of(usual(0.9), 0.002)),
              ElementsAre("a faster", "b faster", "c faster", "d faster", "e faster", "step faster"));
}

TEST(Baseline, IgnoresARowThatIsTooSmallOrTooUnsteadyToJudge) {
  std::vector<double> times = usual();
  times.back() *= 2;
  EXPECT_THAT(verdicts(result_of(usual(), 0.002), result_of(times, 0.002)), IsEmpty());
  times[1] *= 1.2;
  EXPECT_THAT(verdicts(result_of(usual(), 0.15), result_of(times, 0.15)), IsEmpty());
}

}  // namespace
}  // namespace pragmanet
