#include <gtest/gtest.h>

#include "nn/timing.hpp"

namespace pragmanet {
namespace {

/// Writes its letter into a shared log whenever it is waited for.
class QueueingBackend final : public Backend {
 public:
  QueueingBackend(char letter, std::string& log) : letter_(letter), log_(log) {}

  std::string name() const override { return {letter_}; }
  std::unique_ptr<Kernel> plan(std::span<const Operation>, const Request&) override { return nullptr; }
  void wait() override { log_ += letter_; }

 private:
  char letter_;
  std::string& log_;
};

/// Two kernels of A, one of B, and one that is nobody's; each is a dot.
std::string waits(bool timed) {
  std::string log;
  QueueingBackend a('A', log), b('B', log);
  Timeline timeline(timed);
  const Index timer = timeline.add({});
  for (Backend* backend : std::initializer_list<Backend*>{&a, &a, &b, nullptr}) {
    timeline.run(timer, backend, [&] { log += '.'; });
  }
  return log;
}

TEST(Timeline, TimesEachKernelToCompletion) { EXPECT_EQ(waits(true), ".A.A.B."); }

TEST(Timeline, WithoutTimersWaitsOnlyBetweenBackEnds) { EXPECT_EQ(waits(false), "..A.B."); }

}  // namespace
}  // namespace pragmanet
