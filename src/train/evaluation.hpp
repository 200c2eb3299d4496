#pragma once

#include <cstdint>
#include <vector>

#include "train/replicas.hpp"

namespace pragmanet {

struct Evaluation {
  double loss = 0;  ///< Mean cross-entropy.
  Index correct = 0;
  std::vector<std::int32_t> predicted;  ///< The likeliest class of each image.
  Scores scores;

  Index images() const { return std::ssize(predicted); }
  double accuracy() const { return static_cast<double>(correct) / images(); }
};

/// Throws if the network's output isn't finite.
Evaluation evaluate(Replicas& replicas, const Images& images);

}  // namespace pragmanet
