#include "train/training.hpp"

#include <gmock/gmock.h>

#include <atomic>

#include "core/error.hpp"
#include "core/random.hpp"
#include "data/classes.hpp"
#include "data/data_set.hpp"
#include "io/model_file.hpp"

namespace pragmanet {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

std::vector<Index> sizes_of(const std::vector<Range>& ranges) {
  std::vector<Index> sizes(ranges.size());
  std::ranges::transform(ranges, sizes.begin(), &Range::size);
  return sizes;
}

TEST(Batches, OfTheExperimentDifferByAtMostOneImage) {
  EXPECT_THAT(sizes_of(equal_batches(11, 4)), ElementsAre(3, 3, 3, 2));
}

TEST(Batches, OfAGivenSizeDropNoImage) {
  Model model = load_model("pmam23");
  model.recipe.batch = 32;
  EXPECT_THAT(sizes_of(batches_for(model, 65)), ElementsAre(32, 32, 1));
}

TEST(Batches, LeaveBatchNormAtLeastHalfOfOne) {
  Model model = load_model("resnet18");
  model.recipe.batch = 32;
  EXPECT_THAT(sizes_of(batches_for(model, 66)), ElementsAre(32, 17, 17));
  EXPECT_THAT(sizes_of(batches_for(model, 80)), ElementsAre(32, 32, 16));
  EXPECT_THAT(sizes_of(batches_for(model, 3)), ElementsAre(3));
}

std::vector<double> rates(const Recipe& recipe, Index batches) {
  std::vector<double> all(recipe.epochs * batches);
  for (Index step = 0; step < std::ssize(all); ++step) all[step] = recipe.rate_at(step, batches);
  return all;
}

TEST(Schedule, OneCycleRisesForATenthThenFallsTowardsZero) {
  const Recipe recipe{.rate = 2, .schedule = Schedule::one_cycle};
  EXPECT_DOUBLE_EQ(recipe.rate_at(0, 100), 0.2);
  EXPECT_DOUBLE_EQ(recipe.rate_at(9, 100), 2);
  EXPECT_DOUBLE_EQ(recipe.rate_at(99, 100), 2.0 / 91);
  EXPECT_DOUBLE_EQ(recipe.rate_at(0, 1), 2);
}

TEST(Schedule, CosineWarmsUpStepByStep) {
  const Recipe recipe{.epochs = 2, .rate = 12, .schedule = Schedule::cosine, .warm_up = 1};
  EXPECT_THAT(rates(recipe, 3), Pointwise(testing::DoubleNear(1e-12), {4, 8, 12, 12, 9, 3}));
}

TEST(Schedule, StepRisesFromTheBaseRateToOneThatFollowsTheBatch) {
  const Recipe recipe{.epochs = 5,
                      .batch = 20,
                      .rate = 1,
                      .rate_batch = 4,
                      .schedule = Schedule::step,
                      .warm_up = 2,
                      .milestones = {{3, 0.5}, {4, 0.25}}};
  EXPECT_THAT(rates(recipe, 2), ElementsAre(1, 1, 3, 3, 5, 5, 2.5, 2.5, 1.25, 1.25));
}

TEST(Shuffle, IsAPermutationThatChangesEachEpoch) {
  const auto order = [](Index epoch) { return Random(7, Random::Purpose::shuffle, epoch).permutation(101); };
  EXPECT_THAT(order(0), testing::UnorderedElementsAreArray(file_order(101)));
  EXPECT_EQ(order(0), order(0));
  EXPECT_NE(order(0), order(1));
}

TEST(Subset, HasEveryClassHoweverRareOrLate) {
  const std::vector<std::int32_t> labels{0, 0, 0, 0, 0, 0, 1, 1, 1, 2};
  EXPECT_THAT(choose_subset(labels, 3, ""), ElementsAre(0, 6, 9));
  EXPECT_THAT(choose_subset(labels, 6, ""), ElementsAre(0, 1, 2, 6, 7, 9));
}

TEST(Workers, RunEveryTaskAndHandOnAFailure) {
  for (const Index count : {2, host_threads() + 1}) {  // At once, if there are two threads; and in turn.
    Workers workers(std::vector(count, host_device()));
    const auto fail_on_last = [&](Index worker) {
      if (worker == count - 1) throw Error("failed");
    };
    EXPECT_THROW(workers.run(fail_on_last), Error);
    std::atomic<Index> sum = 0;
    workers.run([&](Index worker) { sum += worker + 1; });
    EXPECT_EQ(sum, count * (count + 1) / 2);
  }
}

class SplitBatch : public testing::Test {
 protected:
  /// After two steps on all the images.
  std::vector<float> weights_with(Index devices, Index images, Index slice) const {
    Replicas replicas(model_, {.devices = std::vector(devices, host_device())},
                      {.training = slice * devices});
    replicas.set_weights(initial_weights(model_.graph, model_.recipe));
    replicas.set_training_samples(samples_);
    for (const Index step : {0, 1}) {
      replicas.begin_epoch(file_order(samples_.count), {{0, images}});
      replicas.step({0, images}, step, 0.05);
    }
    return replicas.weights();
  }

 private:
  Model model_ = parse_model(R"(
input: {channels: 2, height: 5, width: 7}
layers:
  - {name: a, type: conv, filters: 9, size: 2, activation: relu}
  - {name: b, type: conv, filters: 5, size: 3, padding: 1}
  - {name: c, type: maxpool, size: 2}
  - {name: d, type: relu}
  - {name: drop, type: dropout, rate: 0.3}
  - {name: e, type: dense, outputs: 3}
  - {name: f, type: softmax})",
                             "test");
  Samples samples_ = synthetic_samples(
      {.shape = model_.graph.input(), .picture = model_.graph.input(), .outputs = 3}, 23, 0);
};

TEST_F(SplitBatch, UnequalSlicesGiveTheWholeBatchsStep) {
  EXPECT_THAT(weights_with(1, 23, 4), Pointwise(FloatNear(1e-6), weights_with(1, 23, 23)));
}

TEST_F(SplitBatch, UnequalSharesGiveTheWholeBatchsStep) {
  EXPECT_THAT(weights_with(5, 23, 3), Pointwise(FloatNear(1e-6), weights_with(1, 23, 23)));
}

TEST_F(SplitBatch, AnEmptyShareAddsNothing) {
  EXPECT_THAT(weights_with(4, 2, 1), Pointwise(FloatNear(1e-6), weights_with(1, 2, 2)));
}

}  // namespace
}  // namespace pragmanet
