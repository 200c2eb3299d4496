#include "train/model_saver.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "io/weights_file.hpp"

namespace pragmanet {

void ModelSaver::on_epoch(const EpochEvent& event) {
  const Stopwatch watch;
  trained_.weights = replicas_.weights();
  if (!std::ranges::all_of(trained_.weights, [](float weight) { return std::isfinite(weight); })) {
    throw Error(
        "the weights are not finite after the last step of epoch {} (counted from 0); lower the rate with "
        "--lr",
        event.epoch);
  }
  save_trained_model(path_, trained_);
  ms_ = watch.elapsed();
}

}  // namespace pragmanet
