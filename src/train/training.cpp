#include "train/training.hpp"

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

Evaluation train(Replicas& replicas, const Recipe& recipe, const std::vector<Range>& batches,
                 const Testing& testing, const std::vector<Observer*>& observers) {
  const Index images = batches.back().end, steps = recipe.epochs * std::ssize(batches);
  Evaluation test;
  for (Index epoch = 0, step = 0; epoch < recipe.epochs; ++epoch) {
    const Stopwatch watch;
    if (recipe.shuffle)
      replicas.set_order(Random(recipe.seed, Random::Purpose::shuffle, epoch).permutation(images));
    double loss = 0;
    for (Index batch = 0; batch < std::ssize(batches); ++batch, ++step) {
      const double rate = recipe.rate_at(step, steps);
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
    const bool tested = epoch + 1 == recipe.epochs || (testing.every > 0 && (epoch + 1) % testing.every == 0);
    if (tested) test = evaluate(replicas, testing.images);
    const EpochEvent event{epoch, recipe.epochs, images, loss, ms, tested ? &test : nullptr};
    for (Observer* observer : observers) observer->on_epoch(event);
  }
  return test;
}

}  // namespace pragmanet
