#include "cli/options.hpp"

#include <array>

#include "check/check.hpp"
#include "cli/commands.hpp"
#include "cli/lbann_options.hpp"
#include "cli/shared_options.hpp"
#include "core/error.hpp"
#include "pragmanet/version.hpp"

namespace pragmanet::cli {
namespace {

constexpr const char* kUsage = R"(Usage:
  {0} TRAIN TEST BATCHES EPOCHS DEVICES [options]   the PMAM'23 experiment, with its log
  {0} train MODEL [options]                         any model, with a progress bar and a summary
  {0} eval WEIGHTS [--data DIR]                     loss, accuracy, confusion matrix
  {0} predict WEIGHTS IMAGE|FOLDER...               class name and probability for each
  {0} bench MODEL [--batch N] [--json]              ms per batch by layer
  {0} check [--only KERNEL]                         every kernel against double precision
  {0} info [MODEL]                                  build, devices, back ends; a model's shapes
  {0} export WEIGHTS OUT.onnx                       the model and its weights, as ONNX
  {0} --model=M --reader=R --optimizer=O [options]  trains from LBANN's prototext files

For example: {0} 60000 10000 8 100 1
MODEL is a built-in model, such as pmam23, or a YAML or ONNX file. Add --help to see a command's options.
)";

void declare_experiment(CLI::App& app, Options& options) {
  Command command(app, options);
  command.number("TRAIN", options.train_images, kCount, "Training images")->required();
  command.number("TEST", options.test_images, kCount, "Test images")->required();
  command.number("BATCHES", options.batches, kCount, "Steps in an epoch")->required();
  command.number("EPOCHS", options.epochs, kEpochCount, "Passes over the training images")->required();
  command.number("DEVICES", options.devices, kDeviceCount, "Devices that share each batch")->required();
  command.training();
  app.set_version_flag("--version", fmt::format("PragmaNet {}", kVersion));
}

void declare_train(CLI::App& app, Options& options) {
  Command command(app, options);
  command.model()->required();
  command.number("--epochs", options.epochs, kEpochCount, "Passes over the training samples");
  command.batch();
  command.batch_per_device();
  command.devices();
  command.training();
  command.flag("--mlperf-log", options.mlperf_log, "Also print lines in the form of MLPerf's log");
  command.number("--validation", options.validation, kBelowOne,
                 "The share of the training samples to test on after each epoch");
  command.number("--target", options.target, kNonNegative,
                 "Stop at this value of the recipe's target, or of the first metric");
  command.flag("--path-wise", options.path_wise,
               "Each epoch trains one of the recipe's paths, and freezes the others");
  command.flag("--no-augment", options.no_augment, "Leave out the recipe's crops and flips");
}

void declare_eval(CLI::App& app, Options& options) {
  Command command(app, options);
  command.weights();
  command.data();
  command.batch();
  command.devices();
  command.execution();
  command.json();
}

void declare_predict(CLI::App& app, Options& options) {
  Command command(app, options);
  command.weights();
  app.add_option("IMAGE", options.pictures, "Pictures, folders of them, or files of samples")
      ->required()
      ->type_name("");
  command.skip_bad_images();
  command.batch();
  command.devices();
  command.execution();
  command.json();
}

void declare_bench(CLI::App& app, Options& options) {
  Command command(app, options);
  command.model()->required();
  command.batch();
  command.batch_per_device();
  command.number("--steps", options.steps, kEpochCount,
                 "Timed steps (default: 20, or 5 and up in 10 seconds)");
  command.devices();
  command.stepping(true);
  command.flag("--inference", options.inference, "Time only the forward pass, as a test runs it");
  command.path("--baseline", options.baseline, "FILE", "Compare with a saved --json");
  command.json();
}

void declare_check(CLI::App& app, Options& options) {
  Command command(app, options);
  command.choice("--only", options.only, by_own_name(check::kernel_names()), "Just this kernel");
  command.number("--devices", options.most_devices, kDeviceCount, "Just the first so many offload devices");
  command.number("--networks", options.networks, kCount,
                 "So many random networks, in place of the usual cases");
  command.number("--seed", options.seed, kSeed, "The first network's (default: 1)");
  command.flag("--quick", options.quick, "Just the smallest cases");
  command.backend(true);
}

void declare_info(CLI::App& app, Options& options) {
  Command command(app, options);
  command.model();
  command.batch();
  command.data();
  command.classes();
  command.path("--samples", options.samples, "PNG",
               "Write some training images of each class, as the model sees them");
}

void declare_export(CLI::App& app, Options& options) {
  Command command(app, options);
  command.weights();
  command.path("OUT", options.out, "", "The .onnx file to write")->required();
  command.flag("--overwrite", options.overwrite, "Replace it if it exists");
}

struct Entry {
  std::string_view name;
  void (*declare)(CLI::App&, Options&);
  void (*run)(const Options&);
};

constexpr Entry kExperiment{"", declare_experiment, run_experiment};
constexpr Entry kLbann{"", declare_lbann, run_lbann};
constexpr std::array kCommands{
    Entry{"train", declare_train, run_train},       Entry{"eval", declare_eval, run_eval},
    Entry{"predict", declare_predict, run_predict}, Entry{"bench", declare_bench, run_bench},
    Entry{"check", declare_check, run_check},       Entry{"info", declare_info, run_info},
    Entry{"export", declare_export, run_export},
};

const Entry& find_command(const std::string& word) {
  std::vector<std::string> names;
  for (const Entry& entry : kCommands) {
    if (entry.name == word) return entry;
    names.emplace_back(entry.name);
  }
  if (word == "help") throw UsageError("the option is --help, alone or after a command");
  if (std::isalpha(static_cast<unsigned char>(word[0]))) {
    throw UsageError("'{}' is neither a number of training images nor a command; did you mean '{}'?", word,
                     nearest(word, names));
  }
  return kExperiment;
}

/// A misspelt option would otherwise surface as a complaint about its value.
void require_known_options(const CLI::App& app, std::span<const char* const> arguments) {
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  for (const std::string_view argument : arguments) {
    if (argument == "--") return;
    const std::string_view name = argument.substr(0, argument.find('='));
    if (name.starts_with("--") && std::ranges::count(known, name) == 0) {
      throw UsageError("'{0}' has no option {1}; the nearest is {2}, and '{0} --help' lists them all",
                       app.get_name(), name, nearest(name, known));
    }
  }
}

}  // namespace

std::optional<Options> parse_arguments(int argc, const char* const* argv) {
  const std::string usage = fmt::format(kUsage, argv[0]);
  if (argc < 2) {
    fmt::print(stderr, "{}", usage);
    throw UsageError("give five numbers or a command");
  }
  const bool lbann = names_lbann_files(std::span(argv + 1, argv + argc));
  const Entry& entry = lbann ? kLbann : find_command(argv[1]);
  const int skipped = entry.name.empty() ? 0 : 1;
  Options options{.command = entry.run};
  CLI::App app("", skipped ? fmt::format("{} {}", argv[0], entry.name) : argv[0]);
  entry.declare(app, options);
  require_known_options(app, std::span(argv + 1, argv + argc));
  try {
    app.parse(argc - skipped, argv + skipped);
  } catch (const CLI::Success& answer) {
    if (!skipped && !lbann && answer.get_name() == "CallForHelp")
      fmt::print("{}\nThe experiment's own arguments:\n", usage);
    app.exit(answer);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw UsageError("{}; see '{} --help'", error.what(), app.get_name());
  }
  return options;
}

}  // namespace pragmanet::cli
