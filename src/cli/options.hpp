// The command line, parsed.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backend/precision.hpp"
#include "cluster/link.hpp"
#include "core/files.hpp"
#include "device/device.hpp"
#include "nn/recipe.hpp"

namespace pragmanet::cli {

struct Options {
  void (*command)(const Options&) = nullptr;

  std::optional<std::string> model;
  std::map<std::string, std::string> settings;
  std::vector<double> mean, deviation;
  bool new_classes = false;
  Path weights;
  std::vector<Path> pictures;
  std::map<std::string, std::optional<Path>> lbann_paths;  ///< By option: "--reader".
  Index train_images = 0, test_images = 0, batches = 0;

  std::optional<Path> data;
  bool skip_bad_images = false;
  bool transpose = false;
  std::optional<Index> label_offset;
  std::optional<std::string> label, feature;
  bool stream = false;

  // Where these are empty, the model's recipe holds.
  std::optional<Index> epochs, batch, batch_per_device, rate_batch;
  std::optional<double> rate, momentum, decay, validation, target;
  std::optional<Method> optimizer;
  std::vector<std::string> frozen;
  bool path_wise = false, no_augment = false;
  std::optional<Schedule> schedule;
  std::optional<std::uint64_t> seed;
  bool no_shuffle = false;

  Index devices = 1;
  Placement placement = Placement::automatic;
  std::vector<std::string> backends;  ///< Several only for `bench` and `check`.
  std::optional<Precision> precision;
  std::optional<bool> fuse;
  bool timers = true;
  bool deterministic = false;
  bool map_per_kernel = false;
  cluster::Reduction reduction = cluster::Reduction::automatic;

  std::optional<Path> trace, baseline;
  std::optional<Range> profile_steps;
  std::optional<Index> test_every;

  std::optional<Path> init, out;
  bool overwrite = false, resume = false, mlperf_log = false;
  Index checkpoint_every = 0;
  std::optional<double> max_seconds;

  bool json = false;
  std::optional<Index> steps;
  bool inference = false;
  std::optional<std::string> only;
  std::optional<Index> most_devices, networks;
  bool quick = false;
  std::optional<Path> samples;
};

/// Nothing if the arguments asked only for help or the version, which has then been printed.
std::optional<Options> parse_arguments(int argc, const char* const* argv);

}  // namespace pragmanet::cli
