#include "train/training.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/random.hpp"

namespace pragmanet {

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

Evaluation train(Replicas& replicas, const Samples& samples, const std::vector<Range>& batches,
                 const Testing& testing, const std::vector<Observer*>& observers) {
  const Recipe& recipe = replicas.model().recipe;
  const Index images = batches.back().end, steps = recipe.epochs * std::ssize(batches);
  replicas.set_training_samples(samples);
  for (Index epoch = 0, step = 0;; ++epoch) {
    replicas.freeze(recipe.frozen_in(epoch, replicas.model().graph));
    const Stopwatch watch;
    replicas.begin_epoch(epoch_order(samples, recipe, epoch), batches);
    double loss = 0;
    for (Index batch = 0; batch < std::ssize(batches); ++batch, ++step) {
      const double rate = recipe.rate_at(step, std::ssize(batches));
      for (Observer* observer : observers) observer->before_step(step);
      const StepResult& result = replicas.step(batches[batch], step, rate);
      if (!std::isfinite(result.loss)) {
        throw Error(
            "the loss is not finite at step {} (epoch {}, batch {}, all counted from 0); lower the rate with "
            "--lr",
            step, epoch, batch);
      }
      loss += result.loss * result.images / images;
      for (Observer* observer : observers) observer->on_step({epoch, batch, step, steps, rate, result});
    }
    const double ms = watch.elapsed();
    const bool last = epoch + 1 == recipe.epochs,
               tested = last || (testing.every > 0 && (epoch + 1) % testing.every == 0);
    Evaluation test = tested ? evaluate(replicas, testing.samples) : Evaluation{};
    const bool reached = tested && recipe.target && test.reaches(*recipe.target);
    const EpochEvent event{epoch,        recipe.epochs, images, loss, ms, tested ? &test : nullptr,
                           testing.name, reached};
    for (Observer* observer : observers) observer->on_epoch(event);
    if (last || reached) return test;
  }
}

}  // namespace pragmanet
