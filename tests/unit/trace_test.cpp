#include "report/profiling/trace.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "pragmanet/pragmanet.hpp"

namespace pragmanet {
namespace {

TEST(Trace, StopsAtAWholeStepBelowItsLimitAndSaysSoOnce) {
  constexpr Index kLimit = 8000;
  const Path path = testing::TempDir() + "trace-" + std::to_string(getpid());
  Trace trace(path, {{"only"}}, kLimit);
  const Range ns{now_ns(), now_ns() + 5};
  const StepResult step{.ns = ns, .devices = {{.track = {{"kernel", Span::Kind::kernel, 0, ns}}}}};
  std::vector<std::string> notices;
  on_notice([&](const std::string& line) { notices.push_back(line); });
  for (Index i = 0; i < 1000; ++i) trace.add(i, step, 0);
  on_notice({});
  EXPECT_THAT(notices, testing::ElementsAre(testing::HasSubstr("is full")));

  const std::string text = read_file(path, kLimit);
  std::filesystem::remove(path);
  EXPECT_GT(text.size(), kLimit - 300);
  EXPECT_EQ(nlohmann::json::parse(text)["traceEvents"].back()["name"], "kernel");
}

}  // namespace
}  // namespace pragmanet
