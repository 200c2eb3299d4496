#include "nn/memory_plan.hpp"

#include <gtest/gtest.h>

#include "core/random.hpp"

namespace pragmanet {
namespace {

TEST(MemoryPlan, AChainNeedsRoomForOnlyTwoLinks) {
  MemoryPlan plan;
  for (Index time = 0; time < 9; ++time) {
    const Index array = plan.add(4096);
    plan.use(array, time);
    plan.use(array, time + 1);
  }
  EXPECT_EQ(plan.place(), 2 * 4096);
}

TEST(MemoryPlan, ArraysThatLiveTogetherNeverOverlap) {
  struct Array {
    Index bytes, first, last;
  };
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    const Random random(seed, Random::Purpose::check);
    MemoryPlan plan;
    std::vector<Array> arrays;
    for (Index i = 0; i < 23; ++i) {
      const Index first = random.below(20, 3 * i);
      arrays.push_back({1 + random.below(5000, 3 * i + 1), first, first + random.below(6, 3 * i + 2)});
      plan.use(plan.add(arrays[i].bytes), arrays[i].last);
      plan.use(i, first);
    }
    const Index size = plan.place();
    const auto end = [&](Index i) { return plan.offset(i) + arrays[i].bytes; };
    for (Index a = 0; a < std::ssize(arrays); ++a) {
      EXPECT_LE(end(a), size);
      for (Index b = 0; b < a; ++b) {
        const bool together = arrays[a].first <= arrays[b].last && arrays[b].first <= arrays[a].last;
        EXPECT_FALSE(together && plan.offset(a) < end(b) && plan.offset(b) < end(a)) << "seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace pragmanet
