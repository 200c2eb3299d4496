// What a front asks of a run. Where a setting is empty, the model's own holds.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/precision.hpp"
#include "cluster/link.hpp"
#include "core/files.hpp"
#include "nn/spec/model_reader.hpp"

namespace pragmanet::run {

struct ModelChoice {
  std::optional<std::string> name;  ///< Built in, or a file.
  ModelSettings parameters;
  Path weights;              ///< Trained ones, to predict with.
  std::optional<Path> init;  ///< To start training from.
  bool new_classes = false;
  std::optional<double> scale;
  std::vector<double> mean, deviation;
};

struct DataSettings {
  std::optional<Path> root;
  std::optional<std::string> label, feature;
  std::optional<Index> label_offset;
  bool skip_bad_images = false, transpose = false, stream = false;
};

struct RecipeSettings {
  std::optional<Index> epochs, batch, batch_per_device, rate_batch;
  std::optional<double> rate, momentum, decay, validation, target, average, zoom, jitter, mixup;
  std::optional<Index> pad;
  std::optional<bool> measures_statistics;
  std::optional<ClassWeights> class_weights;
  std::optional<Method> optimizer;
  std::optional<Schedule> schedule;
  std::optional<std::uint64_t> seed;
  std::vector<std::string> frozen;
  bool flip = false, path_wise = false, no_augment = false, no_shuffle = false;
};

struct PlacementSettings {
  Index devices = 1;  ///< On each rank.
  Placement on = Placement::automatic;
  std::vector<std::string> backends;  ///< Several only to compare them.
  std::optional<Precision> precision;
  std::optional<bool> fuse;
  bool timers = true, deterministic = false, map_per_kernel = false;
  bool inference = false;  ///< A step is only the forward pass.
  cluster::Reduction reduction = cluster::Reduction::automatic;
};

struct OutputSettings {
  bool keeps_files = true;   ///< Otherwise the run has no folder, and leaves signals alone.
  bool ends_in_test = true;  ///< Otherwise only epochs are tested, and only on samples that are held out.
  std::optional<Path> out, trace;
  bool overwrite = false, resume = false;
  Index checkpoint_every = 0;
  std::optional<Index> test_every;
  std::optional<double> max_seconds;
  std::optional<Range> profile_steps;
};

struct Settings {
  ModelChoice model;
  DataSettings data;
  RecipeSettings recipe;
  PlacementSettings placement;
  OutputSettings output;
};

}  // namespace pragmanet::run
