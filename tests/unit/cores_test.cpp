#include "device/host/cores.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>

namespace pragmanet {
namespace {

/// Two nodes that take turns at six cores, whose second hardware threads are numbered from 6.
class TwoSockets : public testing::Test {
 protected:
  void SetUp() override {
    for (int processor = 0; processor < 12; ++processor) {
      const Path own = folder_ / ("cpu" + std::to_string(processor));
      std::filesystem::create_directories(own / "topology");
      std::filesystem::create_directories(own / ("node" + std::to_string(processor % 2)));
      std::ofstream(own / "topology/thread_siblings_list")
          << processor % 6 << ',' << processor % 6 + 6 << '\n';
    }
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::vector<Processors> cores(const Processors& allowed = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}) const {
    return cores_of(allowed, folder_);
  }

 private:
  Path folder_ = testing::TempDir() + "cores-" + std::to_string(getpid());
};

TEST_F(TwoSockets, ListTheAllowedCoresNodeByNode) {
  EXPECT_EQ(cores({1, 2, 3, 7, 8}), (std::vector<Processors>{{2, 8}, {1, 7}, {3}}));
}

TEST_F(TwoSockets, GiveEachOfTwoReplicasANodeAndEachThreadACore) {
  const CoreGroup second(cores(), 6, 1, 2);
  EXPECT_EQ(second.threads(), 3);
  EXPECT_EQ(second.place_of(0), (Processors{1, 7, 3, 9, 5, 11}));
  EXPECT_EQ(second.place_of(1), (Processors{3, 9}));
  EXPECT_EQ(second.place_of(2), (Processors{5, 11}));
}

TEST_F(TwoSockets, GiveEachThreadAHardwareThreadIfThereAreAsMany) {
  EXPECT_EQ(CoreGroup(cores(), 12, 0, 2).place_of(3), Processors{8});
}

TEST_F(TwoSockets, LeaveFewerThreadsFreeWithinTheirNode) {
  EXPECT_EQ(CoreGroup(cores(), 4, 0, 2).place_of(1), (Processors{0, 6, 2, 8, 4, 10}));
}

TEST(Cores, AreProcessorsWhereTheSystemSaysNothing) {
  EXPECT_EQ(cores_of({4, 5}, "/no/such/folder"), (std::vector<Processors>{{4}, {5}}));
}

}  // namespace
}  // namespace pragmanet
