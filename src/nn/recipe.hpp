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
  linear,  ///< Falls in a line towards zero.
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
  normal,
  identity,  ///< As many filters as there are channels pass theirs through.
  whitening  ///< From the data, when a run starts.
};

struct Initialiser {
  Start start;
  double deviation = 0;  ///< Of `normal`.
};

/// Each is drawn anew for every sample of every step.
struct Augmentation {
  Index pad = 0;            ///< How far a crop may reach beyond the image.
  bool flip = false;        ///< Left to right.
  double zoom = 1;          ///< The least share of the image's area in a crop, which is then resized.
  bool alternates = false;  ///< Each image is flipped in every second epoch, and not by chance.
  double jitter = 0;        ///< How far the factors on brightness, contrast and saturation may be from 1.
  double mixup = 0;         ///< The alpha of the Beta distribution from which a step draws its share.

  bool moves_pixels() const { return pad > 0 || flip || zoom < 1; }
};

inline constexpr Bounds<double> kZoom{0.01, 1, "a number from 0.01 to 1"},
    kJitter{0, 1, "a number from 0 to 1"}, kMixup{0, 4, "a number from 0 to 4, such as 0.2"};

/// What each class counts for in the training loss.
struct ClassWeights {
  std::vector<double> given;  ///< If there are none, all classes count as much in total.

  std::vector<float> for_labels(const std::vector<std::int32_t>& labels, Index classes) const;
};

/// Some layers' filters step along the nearest orthogonal matrix to their Nesterov momentum (Jordan, 2024).
struct MuonRule {
  std::vector<std::string> layers;  ///< Patterns.
  double rate_factor = 1;           ///< On the recipe's rate.
  double momentum = 0.95, decay = 0;
  Index steps = 5;          ///< Of the Newton-Schulz iteration.
  bool normalises = false;  ///< Before each step, the filters are scaled to a mean square length of 1.

  bool takes(const Layer& layer, const Parameter& parameter) const;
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

  std::optional<MuonRule> muon;
  double average = 0;  ///< If not 0, what is tested and saved is an average of the weights, with this memory.

  double rate = 1e-4;
  std::vector<std::pair<std::string, double>> rate_factors;  ///< For the first pattern that a parameter fits.
  Index rate_batch = 0;       ///< If not 0, `rate` is for this batch size, and the peak follows the real one.
  bool rate_by_root = false;  ///< It follows the square root of their ratio.
  Schedule schedule = Schedule::constant;
  Index warm_up = 0;                   ///< Epochs, before `step`, `cosine` or `linear`.
  std::map<Index, double> milestones;  ///< From these epochs on, `step` takes such a share of the peak.
  std::optional<Plateau> plateau;

  std::vector<std::string> frozen;  ///< Patterns of layers.
  std::vector<std::string> paths;   ///< Likewise. With `path_wise`, they take turns to be trained.
  bool path_wise = false;

  Initialiser conv{Start::he_normal}, dense{Start::pmam23_uniform};
  std::map<std::string, Initialiser> layer_starts;  ///< By a layer's name, in place of those.
  std::optional<Augmentation> augmentation;
  std::optional<ClassWeights> class_weights;
  bool measures_statistics = true;  ///< Of batch norm, before a test. Otherwise it takes the running ones.
  bool test_flip = false;           ///< A prediction is the mean of the image's and its mirror image's.
  double validation = 0;            ///< The share of the training samples that is held out.
  std::optional<Target> target;
  std::uint64_t seed = 1;
  Index earlier_epochs = 0, earlier_steps = 0;  ///< Whose random numbers have been used up.
  bool shuffle = true;

  double peak_rate() const;
  double rate_factor_of(const std::string& parameter) const;

  /// Whether each input of a step is made of two samples.
  bool mixes() const { return augmentation && augmentation->mixup > 0; }

  /// Why it does not suit the graph.
  std::optional<std::string> fault_for(const Graph& graph) const;

  /// For step `step`, counted from 0, with `batches` in each epoch. It is never zero, so no step is wasted.
  double rate_at(Index step, Index batches) const;

  /// For each layer. One whose parameters all have a rate of 0 is frozen too, unless it has statistics.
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
  std::vector<float> velocity, squares, average;
  Index updates = 0;
};

/// A flat buffer. docs/models.md says how each kind of parameter starts.
std::vector<float> initial_weights(const Graph& graph, const Recipe& recipe);

/// What decay adds to the loss to make the objective: decay / 2 times the sum of the decayed weights'
/// squares.
double decay_penalty(const Graph& graph, const Recipe& recipe, const std::vector<float>& weights);

}  // namespace pragmanet
