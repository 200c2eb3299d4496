// One call of `Net::train`.
#pragma once

#include "data/data_set.hpp"
#include "nn/model.hpp"
#include "pragmanet/pragmanet.hpp"
#include "train/evaluation.hpp"

namespace pragmanet::api {

struct Outcome {
  std::vector<float> weights;
  Evaluation test;
  std::vector<Timing> timers;
};

/// Trains from the model's starting weights. The test is on the first that there are of the test, validation
/// and training samples.
Outcome learn(Model model, const DataSet& data, const Execution& execution, const OnStep& on_step);

}  // namespace pragmanet::api
