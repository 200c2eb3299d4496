#include "train/evaluation.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace pragmanet {

Evaluation evaluate(Replicas& replicas, const Images& images) {
  Evaluation result{.scores = replicas.score(images)};
  const Index classes = std::ssize(result.scores.probabilities) / images.size();
  for (Index n = 0; n < images.size(); ++n) {
    const auto row = result.scores.probabilities.begin() + n * classes;
    result.predicted.push_back(static_cast<std::int32_t>(std::max_element(row, row + classes) - row));
    result.correct += result.predicted[n] == images.labels[n] ? 1 : 0;
    result.loss += static_cast<double>(result.scores.losses[n]) / images.size();
  }
  if (!std::isfinite(result.loss)) {
    throw Error("the network's output is not finite: its weights have diverged; train with a lower --lr");
  }
  return result;
}

}  // namespace pragmanet
