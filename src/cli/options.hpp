// The command line, parsed, and the commands.
#pragma once

#include "run/settings.hpp"

namespace pragmanet::cli {

/// A run's settings, and what only one command has.
struct Options : run::Settings {
  void (*command)(const Options&) = nullptr;
  bool json = false, csv = false, yaml = false;

  Index train_images = 0, test_images = 0, batches = 0;    // The experiment.
  bool mlperf_log = false;                                 // train
  std::map<std::string, std::optional<Path>> lbann_paths;  // By option: "--reader".
  std::vector<Path> pictures;                              // predict
  std::optional<Index> top;                                // predict
  std::optional<Path> samples;                             // info

  // bench
  std::optional<Index> steps;
  std::optional<Path> baseline;

  // check
  std::optional<std::string> only;
  std::optional<Index> most_devices, networks;
  bool quick = false;
};

/// Nothing if the arguments asked only for help or the version, which has then been printed.
std::optional<Options> parse_arguments(int argc, const char* const* argv);

using namespace run;  // NOLINT(google-build-using-namespace): a command is a thin front on it.

// One file each. A command prints its result, or throws.
void run_experiment(const Options& options);
void run_train(const Options& options);
void run_lbann(const Options& options);
void run_eval(const Options& options);
void run_predict(const Options& options);
void run_bench(const Options& options);
void run_check(const Options& options);
void run_info(const Options& options);
void run_export(const Options& options);

}  // namespace pragmanet::cli
