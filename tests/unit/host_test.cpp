#include "device/host/host.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

namespace pragmanet {
namespace {

class ControlGroups : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void put(const Path& file, const char* text) const {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text;
  }

  double limit() const { return control_group_memory(root_ / "memberships", root_); }

 private:
  Path root_ = testing::TempDir() + "groups-" + std::to_string(getpid());
};

TEST_F(ControlGroups, OfVersionTwoLimitAStepToItsJobsMemory) {
  put("memberships", "0::/slurm/job:7/step\n");
  put("slurm/memory.max", "9000\n");
  put("slurm/job:7/memory.max", "4096\n");
  put("slurm/job:7/step/memory.max", "max\n");
  EXPECT_EQ(limit(), 4096);
}

TEST_F(ControlGroups, OfVersionOneAreReadInTheMemoryHierarchyOnly) {
  put("memberships", "5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/\n");
  put("memory/other/memory.limit_in_bytes", "1\n");
  put("memory/job/memory.limit_in_bytes", "8589934592\n");
  put("memory/job/step/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(limit(), 8589934592.0);
}

TEST_F(ControlGroups, ThatAreAbsentSetNoLimit) { EXPECT_TRUE(std::isinf(limit())); }

}  // namespace
}  // namespace pragmanet
