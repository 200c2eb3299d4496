#include "train/training.hpp"

#include <algorithm>
#include <cmath>

#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/random.hpp"

namespace pragmanet {

namespace {

constexpr Index kLongEpoch = 100;  // In steps. It is saved before its test too, which nothing interrupts.

void require_finite_loss(const StepEvent& event) {
  if (std::isfinite(event.result.loss)) return;
  throw Error(
      "the loss is not finite{} at step {} (epoch {}, batch {}, all counted from 0); lower the rate with "
      "--lr",
      cluster::place().size > 1 ? fmt::format(" on rank {}", event.result.faulty_rank) : "", event.step,
      event.epoch, event.batch);
}

/// Takes what is left of the epoch's steps, and returns false if it had to stop.
bool take_steps(Replicas& replicas, const Samples& samples, const std::vector<Range>& batches,
                const Course& course, const std::vector<Observer*>& observers, Position& at) {
  const Recipe& recipe = replicas.model().recipe;
  const Index count = std::ssize(batches);
  Stopwatch watch;
  replicas.begin_epoch(epoch_order(samples, recipe, at.epoch), {batches.begin() + at.batch, batches.end()});
  while (at.batch < count) {
    const Index step = at.epoch * count + at.batch;
    const double rate = recipe.rate_at(step, count) * at.plateau.share;
    for (Observer* observer : observers) observer->before_step(step);
    const StepEvent event{
        at.epoch, at.batch, step, recipe.epochs * count, rate, replicas.step(batches[at.batch], step, rate)};
    require_finite_loss(event);
    for (Observer* observer : observers) observer->on_step(event);
    const bool stop = course.must_stop();
    at.loss += event.result.loss * event.result.images / batches.back().end;
    at.ms += watch.lap();
    ++at.batch;
    if (stop || (course.save_every > 0 && (step + 1) % course.save_every == 0)) {
      course.save(at, stop);
      watch.lap();
    }
    if (stop) return false;
  }
  return true;
}

}  // namespace

std::vector<Range> batches_of_size(Index images, Index size) {
  std::vector<Range> batches(ceil_div(images, size));
  for (Index i = 0; i < std::ssize(batches); ++i) batches[i] = Range{0, images}.block(i, size);
  return batches;
}

std::vector<Range> equal_batches(Index images, Index count) {
  std::vector<Range> batches(count);
  for (Index i = 0; i < count; ++i) batches[i] = Range{0, images}.part(i, count);
  return batches;
}

std::vector<std::int32_t> epoch_order(const Samples& samples, const Recipe& recipe, Index epoch) {
  if (!recipe.shuffle) return file_order(samples.count);
  const Random random(recipe.seed, Random::Purpose::shuffle, epoch);
  if (samples.runs.empty()) return random.permutation(samples.count);
  std::vector<std::int32_t> order = file_order(samples.count);
  std::ranges::sort(
      order, {}, [&](std::int32_t sample) { return std::pair(random.bits(samples.runs[sample]), sample); });
  return order;
}

std::optional<Evaluation> train(Replicas& replicas, const Samples& samples, const std::vector<Range>& batches,
                                const Testing& testing, const Course& course,
                                const std::vector<Observer*>& observers) {
  const Recipe& recipe = replicas.model().recipe;
  Position at = course.start;
  if (at.epoch >= recipe.epochs || at.reached_target) {
    course.save(at, true);
    return evaluate(replicas, testing.samples);
  }
  const auto penalty = [&] { return decay_penalty(replicas.model().graph, recipe, replicas.weights()); };
  replicas.set_training_samples(samples);
  while (true) {
    replicas.freeze(recipe.frozen_in(at.epoch, replicas.model().graph));
    for (Observer* observer : observers) observer->before_epoch(at.epoch);
    if (!take_steps(replicas, samples, batches, course, observers, at)) return std::nullopt;
    const bool last = at.epoch + 1 == recipe.epochs,
               tested = last || (testing.every > 0 && (at.epoch + 1) % testing.every == 0);
    if (tested && at.batch >= kLongEpoch) course.save(at, false);
    Stopwatch watch;
    Evaluation test = tested ? evaluate(replicas, testing.samples) : Evaluation{};
    const double test_ms = watch.lap();
    const bool tested_twice = tested && testing.second;
    const Evaluation second = tested_twice ? evaluate(replicas, *testing.second) : Evaluation{};
    const bool reached = tested && recipe.target && test.reaches(*recipe.target);
    const EpochEvent event{.epoch = at.epoch,
                           .epochs = recipe.epochs,
                           .images = batches.back().end,
                           .loss = at.loss,
                           .ms = at.ms,
                           .test = tested ? &test : nullptr,
                           .tested_on = testing.name,
                           .reached_target = reached,
                           .test_ms = test_ms,
                           .second_test = tested_twice ? &second : nullptr,
                           .second_test_ms = watch.lap(),
                           .penalty = penalty};
    for (Observer* observer : observers) observer->on_epoch(event);
    if (recipe.plateau) at.plateau = recipe.plateau->after_epoch(at.plateau, at.loss + penalty());
    at = {.epoch = at.epoch + 1, .reached_target = reached, .plateau = at.plateau};
    course.save(at, true);
    if (last || reached) return test;
  }
}

}  // namespace pragmanet
