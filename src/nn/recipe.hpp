// How a model is trained, and how its weights start.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backend/update.hpp"
#include "nn/graph.hpp"

namespace pragmanet {

enum class Schedule : std::uint8_t {
  constant,
  one_cycle,  ///< Rises in a line over the first tenth of the steps, then falls in a line towards zero.
  step,       ///< Changes only between epochs.
  cosine,
};

const std::map<std::string, Schedule>& schedules_by_name();
const std::map<std::string, Method>& methods_by_name();
std::string name_of(Schedule schedule);
std::string name_of(Method method);

enum class Start : std::uint8_t {
  he_normal,
  he_uniform,
  pmam23_uniform,
  lecun_normal,
  lecun_uniform,
  glorot_normal,
  glorot_uniform,
  uniform,
  normal
};

struct Initialiser {
  Start start;
  double deviation = 0;  ///< Of `normal`.
};

/// Each is drawn anew for every sample of every step.
struct Augmentation {
  Index pad = 0;      ///< How far a crop may reach beyond the image.
  bool flip = false;  ///< Left to right.
  double zoom = 1;    ///< The least share of the image's area in a crop, which is then resized.
};

/// Training stops after the first epoch whose test reaches this.
struct Target {
  std::string metric;
  double value;
};

/// Lowers the rate when the training objective has not fallen for more than `patience` epochs.
struct Plateau {
  struct State {
    double share = 1;                                  ///< Of the schedule's rate.
    double best = std::numeric_limits<double>::max();  ///< Since that last changed.
    Index waited = 0;
  };

  Index patience;
  double factor;

  State after_epoch(const State& state, double objective) const;
};

/// The defaults are those of the paper's experiment, where it has one.
struct Recipe {
  Index epochs = 1;
  Index batch = 100;
  Index batch_per_device = 0;  ///< If not 0, `batch` follows the size of the job.
  UpdateRule rule;
  double decay = 1e-4;
  std::vector<std::string> decayed{"*"};  ///< Patterns of parameters.

  double rate = 1e-4;
  Index rate_batch = 0;       ///< If not 0, `rate` is for this batch size, and the peak follows the real one.
  bool rate_by_root = false;  ///< It follows the square root of their ratio.
  Schedule schedule = Schedule::constant;
  Index warm_up = 0;                   ///< Epochs, before `step` or `cosine`.
  std::map<Index, double> milestones;  ///< From these epochs on, `step` takes such a share of the peak.
  std::optional<Plateau> plateau;

  std::vector<std::string> frozen;  ///< Patterns of layers.
  std::vector<std::string> paths;   ///< Likewise. With `path_wise`, they take turns to be trained.
  bool path_wise = false;

  Initialiser conv{Start::he_normal}, dense{Start::pmam23_uniform};
  std::map<std::string, Initialiser> layer_starts;  ///< By a layer's name, in place of those.
  std::optional<Augmentation> augmentation;
  double validation = 0;  ///< The share of the training samples that is held out.
  std::optional<Target> target;
  std::uint64_t seed = 1;
  bool shuffle = true;

  double peak_rate() const;

  /// For step `step`, counted from 0, with `batches` in each epoch. It is never zero, so no step is wasted.
  double rate_at(Index step, Index batches) const;

  /// For each layer.
  std::vector<bool> frozen_in(Index epoch, const Graph& graph) const;
};

/// How far a run has come.
struct Position {
  Index epoch = 0, batch = 0;  ///< The next to be taken. After an epoch's last batch comes its end.
  double loss = 0, ms = 0;     ///< The epoch's, so far.
  bool reached_target = false;
  Plateau::State plateau{};
  double first_loss = 0, peak_loss = 0;  ///< Of all the run's steps.
};

/// Flat buffers, which are empty if the method doesn't keep them.
struct OptimizerState {
  std::vector<float> velocity, squares;
  Index updates = 0;
};

/// A flat buffer. docs/models.md says how each kind of parameter starts.
std::vector<float> initial_weights(const Graph& graph, const Recipe& recipe);

/// What decay adds to the loss to make the objective: decay / 2 times the sum of the decayed weights'
/// squares.
double decay_penalty(const Graph& graph, const Recipe& recipe, const std::vector<float>& weights);

}  // namespace pragmanet
