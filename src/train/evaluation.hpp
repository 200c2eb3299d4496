#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "train/replicas/replicas.hpp"

namespace pragmanet {

/// [true class][predicted class]
using Confusion = std::vector<std::vector<Index>>;

struct ClassCounts {
  ClassCounts() = default;
  ClassCounts(const Confusion& confusion, std::size_t which);

  bool is_present() const { return actual + predicted > 0; }
  double iou() const { return 1.0 * right / (actual + predicted - right); }

  Index right = 0, actual = 0, predicted = 0;
};

/// A sample has each tag whose chance is at least this.
inline constexpr float kTagThreshold = 0.5F;

struct Evaluation {
  Index samples = 0;
  double loss = 0;

  /// Means over the samples, besides the loss: "accuracy" and, with more than five classes, "top5"; or else
  /// "mae" and, for a reconstruction, "pearson". Masks have "mean_iou" and "pixel_accuracy", over all their
  /// pixels. Tags have "mean_ap", the mean over the classes of their average precision, and "f1" over all.
  std::vector<std::pair<std::string, double>> metrics;

  std::vector<std::int32_t> predicted;  ///< The likeliest class of each sample, if there are classes.
  std::vector<float> outputs;           ///< [samples][outputs], if they were to be kept.
  std::vector<ClassCounts> tags;        ///< For each class, if a sample may have several.
  Confusion pixels;                     ///< Of masks.

  bool ignores_input = false;  ///< Several samples all got the same first output.

  double metric(const std::string& name) const;
  bool reaches(const Target& target) const;
};

/// For samples that are only to be predicted, since the network always computes a loss.
void give_blank_truth(Samples& samples, const Model& model);

/// Throws if the network's output isn't finite.
Evaluation evaluate(Replicas& replicas, const Samples& samples, bool keep_outputs = false);

/// Throws, with the likely cause, if the loss soared during the run and the network that is left does no
/// better than a guess on `samples`. A run that is merely short or slow passes.
void require_no_blow_up(const Model& model, const Position& end, const Samples& samples,
                        const Evaluation& test);

}  // namespace pragmanet
