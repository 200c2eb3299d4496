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
                const Checkpointing& checkpointing, const std::vector<Observer*>& observers, Position& at) {
  const Recipe& recipe = replicas.model().recipe;
  const Index count = std::ssize(batches);
  Stopwatch watch;
  replicas.begin_epoch(epoch_order(samples, recipe, at.epoch), {batches.begin() + at.batch, batches.end()},
                       recipe.earlier_epochs + at.epoch);
  while (at.batch < count) {
    const Index step = at.epoch * count + at.batch;
    const double rate = recipe.rate_at(step, count) * at.plateau.share;
    for (Observer* observer : observers) observer->before_step(step);
    const StepEvent event{at.epoch, at.batch,
                          step,     recipe.epochs * count,
                          rate,     replicas.step(batches[at.batch], recipe.earlier_steps + step, rate)};
    require_finite_loss(event);
    if (step == 0) at.first_loss = event.result.loss;
    at.peak_loss = std::max(at.peak_loss, event.result.loss);
    for (Observer* observer : observers) observer->on_step(event);
    const bool stop = checkpointing.must_stop();
    at.loss += event.result.loss * event.result.images / batches.back().end;
    at.ms += watch.lap();
    ++at.batch;
    if (stop || (checkpointing.save_every > 0 && (step + 1) % checkpointing.save_every == 0)) {
      checkpointing.save(at, stop);
      watch.lap();
    }
    if (stop) return false;
  }
  return true;
}

/// Over the first batches of an epoch that has been trained.
void settle(Replicas& replicas, const Samples& samples, const std::vector<Range>& batches, Index epoch) {
  constexpr Index kBatches = 16;  // As many as a running average remembers.
  const Model& model = replicas.model();
  if (!(model.graph.has_batch_norm() && model.recipe.measures_statistics) && model.recipe.average == 0)
    return;
  replicas.settle(epoch_order(samples, replicas.model().recipe, epoch),
                  {batches.begin(), batches.begin() + std::min(kBatches, std::ssize(batches))},
                  epoch * std::ssize(batches));
}

}  // namespace

std::vector<Range> batches_for(const Model& model, Index images) {
  const Index size = model.recipe.batch, count = ceil_div(images, size);
  std::vector<Range> batches(count);
  for (Index i = 0; i < count; ++i) batches[i] = Range{0, images}.block(i, size);
  if (model.graph.has_batch_norm() && count > 1 && 2 * batches.back().size() < size) {
    const Range both{batches[count - 2].begin, images};
    for (const Index i : {0, 1}) batches[count - 2 + i] = both.part(i, 2);
  }
  return batches;
}

std::vector<Range> equal_batches(Index images, Index count) {
  std::vector<Range> batches(count);
  for (Index i = 0; i < count; ++i) batches[i] = Range{0, images}.part(i, count);
  return batches;
}

std::vector<std::int32_t> epoch_order(const Samples& samples, const Recipe& recipe, Index epoch) {
  if (!recipe.shuffle) return file_order(samples.count);
  return Random(recipe.seed, Random::Purpose::shuffle, recipe.earlier_epochs + epoch)
      .permutation(samples.count);
}

std::optional<Evaluation> train(Replicas& replicas, const Samples& samples, const std::vector<Range>& batches,
                                const Testing& testing, const Checkpointing& checkpointing,
                                const std::vector<Observer*>& observers) {
  const Recipe& recipe = replicas.model().recipe;
  Position at = checkpointing.start;
  replicas.set_training_samples(samples);
  if (at.epoch >= recipe.epochs || at.reached_target) {
    settle(replicas, samples, batches, at.epoch - 1);
    checkpointing.save(at, true);
    Evaluation test = evaluate(replicas, testing.samples);
    require_no_blow_up(replicas.model(), at, testing.samples, test);
    return test;
  }
  const auto penalty = [&] { return decay_penalty(replicas.model().graph, recipe, replicas.weights()); };
  while (true) {
    replicas.freeze(recipe.frozen_in(at.epoch, replicas.model().graph));
    for (Observer* observer : observers) observer->before_epoch(at.epoch);
    if (!take_steps(replicas, samples, batches, checkpointing, observers, at)) return std::nullopt;
    const bool last = at.epoch + 1 == recipe.epochs,
               tested = testing.samples.count > 0 &&
                        (last || (testing.every > 0 && (at.epoch + 1) % testing.every == 0));
    if (tested && at.batch >= kLongEpoch) checkpointing.save(at, false);
    Stopwatch watch;
    if (tested || last || recipe.average > 0) settle(replicas, samples, batches, at.epoch);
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
    at = {.epoch = at.epoch + 1,
          .reached_target = reached,
          .plateau = at.plateau,
          .first_loss = at.first_loss,
          .peak_loss = at.peak_loss};
    checkpointing.save(at, true);
    if (!last && !reached) continue;
    if (tested) require_no_blow_up(replicas.model(), at, testing.samples, test);
    return test;
  }
}

}  // namespace pragmanet
