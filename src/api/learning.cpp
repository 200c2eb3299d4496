#include "api/learning.hpp"

#include <algorithm>
#include <cmath>

#include "cli/choices.hpp"
#include "cli/executions.hpp"
#include "core/error.hpp"
#include "report/step_times.hpp"
#include "train/training.hpp"

namespace pragmanet::api {
namespace {

class Caller final : public Observer {
 public:
  explicit Caller(const OnStep& on_step) : on_step_(on_step) {}

  void on_step(const StepEvent& event) override {
    const StepResult& result = event.result;
    stops_ = on_step_ && !on_step_({event.epoch, event.step, event.steps, result.images, result.loss,
                                    event.rate, result.ms()});
  }

  bool stops() const { return stops_; }

 private:
  const OnStep& on_step_;
  bool stops_ = false;
};

std::vector<Timing> timings_of(const StepTimes& times) {
  std::vector<Timing> timings;
  for (const KernelTime& kernel : times.kernels())
    timings.push_back({kernel.name, std::string(name_of(kernel.pass)), kernel.backend, kernel.ms.median});
  return timings;
}

}  // namespace

Outcome learn(Model model, const DataSet& data, const Execution& execution, const OnStep& on_step) {
  cli::require_sound(model.recipe, model);
  const std::vector<Range> batches = batches_of_size(data.train.count, model.recipe.batch);
  const Index batch = model.recipe.batch = batches.front().size();
  cli::require_image_for_each_device(batch, std::ssize(execution.devices));

  // The recipe's target is held against `watched`.
  const Samples& watched = data.validation.count > 0 ? data.validation
                           : data.test.count > 0     ? data.test
                                                     : data.train;
  const Samples& tested = data.test.count > 0 ? data.test : watched;
  Replicas replicas(
      model, execution,
      {batch, std::min(std::max(watched.count, tested.count), batch),
       data.train.resident_bytes() + std::max(watched.resident_bytes(), tested.resident_bytes())});
  replicas.set_weights(model.starting_weights());

  StepTimes times;
  Caller caller(on_step);
  const Course course{.must_stop = [&] { return caller.stops(); }, .save = [](const Position&, bool) {}};
  std::optional<Evaluation> test =
      train(replicas, data.train, batches, {watched, "test", model.recipe.target ? 1 : 0}, course,
            {&times, &caller});
  if (!test || &tested != &watched) test = evaluate(replicas, tested);

  std::vector<float> weights = replicas.weights();
  if (!std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); }))
    throw Error("the weights are not finite after training; lower the rate with --lr");
  return {std::move(weights), std::move(*test), timings_of(times)};
}

}  // namespace pragmanet::api
