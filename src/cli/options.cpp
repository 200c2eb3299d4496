#include "cli/options.hpp"

#include <array>

#include <CLI/CLI.hpp>
#include <span>
#include "check/check.hpp"
#include "core/error.hpp"
#include "pragmanet/version.hpp"
#include "run/option.hpp"

namespace pragmanet::cli {
namespace {

constexpr const char* kUsage = R"(Usage:
  {0} TRAIN TEST BATCHES EPOCHS DEVICES [options]   the PMAM'23 experiment, with its log
  {0} train MODEL [options]                         any model, with a progress bar and a summary
  {0} eval WEIGHTS [--data DIR]                     loss, accuracy, confusion matrix
  {0} predict WEIGHTS IMAGE|FOLDER...               class name and probability for each
  {0} bench MODEL [--batch N] [--json]              ms per batch by layer
  {0} check [--only KERNEL]                         every kernel against double precision
  {0} info [MODEL|RUN] [--yaml]                     build and devices; a model's layers; a run's files
  {0} export WEIGHTS OUT.onnx                       the model and its weights, as ONNX
  {0} --model=M --reader=R --optimizer=O [options]  trains from LBANN's prototext files

For example: {0} 60000 10000 8 100 1
MODEL is a built-in model, such as pmam23, or a YAML or ONNX file. Add --help to see a command's options.
)";

/// Some of the options in run/option.cpp, and their heading in the help.
struct Group {
  const char* names;
  const char* heading = "Options";
};

constexpr Group kOfInput{"--set --size --input --scale --mean --deviation", "The model and its input"};
constexpr Group kOfData{"--data --label --feature --stream --skip-bad-images --transpose --label-offset",
                        "Data"};
constexpr Group kOfKernels{"--on --backend --precision --deterministic --fuse", "Devices and kernels"};
constexpr Group kOfCopies{"--map --reduce", kOfKernels.heading};
constexpr Group kOfProfiling{"--trace --profile-steps --timers", "Profiling"};
constexpr Group kOfSteps{"--init --classes --seed --lr --momentum --freeze --decay --no-shuffle", "Training"};
constexpr Group kOfOptimizer{"--optimizer", kOfSteps.heading};
constexpr Group kOfEpochs{"--schedule --test-every", kOfSteps.heading};
constexpr Group kOfRecipe{"--validation --target --path-wise --average --class-weights --statistics",
                          kOfSteps.heading};
constexpr Group kOfOutput{"--out --overwrite --resume --checkpoint-every --max-time", "Saving and resuming"};
constexpr Group kOfAugmentation{"--no-augment --flip --pad --zoom --jitter --mixup", "Augmentation"};
constexpr Group kOfBatches{"--batch --batch-per-device --lr-batch --devices"};

using run::flag, run::number, run::text;

/// Declares one command's arguments. Values are converted by their options, since CLI11 would read 010 as
/// eight.
struct Command {
  /// One without dashes is required.
  CLI::Option* add(const run::Option& option) const {
    const auto& [name, type, help, take, repeats] = option;
    if (type.empty())
      return app.add_flag_function(
          name, [take = take](std::int64_t count) { take(count > 0 ? "true" : "false"); }, help);
    const auto take_each = [take = take](const std::vector<std::string>& all) {
      std::ranges::for_each(all, take);
    };
    CLI::Option* added = repeats ? app.add_option_function<std::vector<std::string>>(name, take_each, help)
                                       ->allow_extra_args(name[0] != '-')
                                 : app.add_option_function<std::string>(name, take, help)->take_last();
    return added->type_name(name[0] == '-' ? type : "")->required(name[0] != '-');
  }

  void share(std::initializer_list<Group> groups) const {
    const std::vector<run::Option> all = run::options_for(options);
    for (const auto& [names, heading] : groups) {
      for (const std::string& name : split(names, ' '))
        add(*std::ranges::find(all, name, &run::Option::name))->group(heading);
    }
  }

  /// For the commands that take training steps.
  void share_steps() const { share({kOfKernels, kOfCopies, kOfProfiling, kOfSteps}); }

  void json() const { add(flag("--json", options.json, "Print JSON")); }

  CLI::App& app;
  Options& options;
};

void declare_experiment(const Command& command, Options& options) {
  command.add(number("TRAIN", options.train_images, kCount, "Training images"));
  command.add(number("TEST", options.test_images, kCount, "Test images"));
  command.add(number("BATCHES", options.batches, kCount, "Steps in an epoch"));
  command.add(number("EPOCHS", options.recipe.epochs, kEpochCount, "Passes over the training images"));
  command.add(
      number("DEVICES", options.placement.devices, run::kDeviceCount, "Devices that share each batch"));
  command.add(text("--model", options.model.name, "MODEL",
                   "A built-in model, or a YAML or ONNX file (default: pmam23)"));
  command.share({kOfInput, kOfData});
  command.share_steps();
  command.share({kOfOptimizer, kOfEpochs, kOfOutput});
  command.app.set_version_flag("--version", fmt::format("PragmaNet {}", kVersion));
}

void declare_train(const Command& command, Options& options) {
  command.share({{"MODEL"}, kOfInput, {"--epochs"}, kOfBatches, kOfData});
  command.share_steps();
  command.share({kOfOptimizer, kOfEpochs, kOfRecipe, kOfOutput, kOfAugmentation});
  command.add(flag("--mlperf-log", options.mlperf_log, "Also print lines in the form of MLPerf's log"));
}

void declare_eval(const Command& command, Options&) {
  command.share({{"WEIGHTS --model"}, kOfInput, kOfData, {"--batch --devices"}, kOfKernels});
  command.json();
}

void declare_predict(const Command& command, Options& options) {
  command.share(
      {{"WEIGHTS --model"}, kOfInput, {"--feature --skip-bad-images --batch --devices"}, kOfKernels});
  command.add({"IMAGE", "PATH", "Pictures, folders of them, or files of samples",
               [&](const std::string& path) { options.pictures.emplace_back(path); }, true});
  command.add(number("--top", options.top, kCount, "Print the N most likely classes (default: 1)"));
  command.add(text("--out", options.output.out, "DIR", "The folder for a segmentation model's masks"));
  command.share({{"--overwrite"}});
  command.json();
}

void declare_bench(const Command& command, Options& options) {
  command.share({{"MODEL"}, kOfInput, kOfBatches, kOfData});
  command.share_steps();
  command.share({kOfOptimizer, {"--inference"}});
  command.add(number("--steps", options.steps, kEpochCount,
                     "Steps to time (default: as many as fit in 10 seconds, from 5 to 20)"));
  command.add(text("--baseline", options.baseline, "FILE", "Compare with a saved --json"));
  command.json();
  command.add(flag("--csv", options.csv, "Print CSV, with a row for each kernel and for the whole step"));
}

void declare_check(const Command& command, Options& options) {
  std::map<std::string, std::string> kernels;
  for (const std::string& name : check::kernel_names()) kernels[name] = name;
  command.add(run::choice("--only", options.only, kernels, "Check only this kernel"));
  command.add(
      number("--devices", options.most_devices, run::kDeviceCount, "Check only the first N offload devices"));
  command.add(
      number("--networks", options.networks, kCount, "Check N random networks, in place of the usual cases"));
  command.add(number("--seed", options.recipe.seed, kSeed, "The first random network's seed (default: 1)"));
  command.add(flag("--quick", options.quick, "Check only the smallest cases"));
  command.share({{"--on --backend --precision"}});
}

void declare_info(const Command& command, Options& options) {
  command.share({{"MODEL"}, kOfInput, {"--batch"}, kOfData, {"--classes"}});
  command.app.get_option("MODEL")->required(false)->description(
      "A built-in model, a YAML or ONNX file, or a run's folder");
  command.add(flag("--yaml", options.yaml, "Print only the model's file, to start your own from"));
  command.add(text("--samples", options.samples, "PNG",
                   "Write some training images of each class, as the model sees them"));
}

void declare_export(const Command& command, Options& options) {
  command.share({{"WEIGHTS --model"}, kOfInput, {"--overwrite"}});
  command.add(text("OUT", options.output.out, "PATH", "The .onnx file to write"));
}

void declare_lbann(const Command& command, Options& options) {
  const auto path = [&](const std::string& name, const std::string& type, const std::string& help) {
    return command.add(text(name, options.lbann_paths[name], type, help));
  };
  command.app.name(command.app.get_name() + " --model=FILE");
  path("--model", "FILE", "The model's prototext")->required();
  path("--reader", "FILE", "The data reader's prototext")->required();
  path("--optimizer", "FILE", "The optimizer's prototext")->required();
  command.add(number("--num_epochs", options.recipe.epochs, kEpochCount, "In place of the model's"));
  command.add(number("--mini_batch_size", options.recipe.batch, kCount,
                     "In place of the model's; over all devices and ranks"));
  path("--data_filedir", "DIR", "In place of both readers'");
  for (const char* role : {"train", "test"}) {
    const std::string help = fmt::format("In place of the {} reader's", role);
    path(fmt::format("--data_filedir_{}", role), "DIR", help);
    path(fmt::format("--data_filename_{}", role), "FILE", help);
    path(fmt::format("--label_filename_{}", role), "FILE", help);
  }
  command.share({{"--epochs"}, kOfBatches, {"--data --stream --transpose --label-offset --validation"}});
  command.share_steps();
  command.share({kOfEpochs, kOfOutput});
  command.app.get_option("--data")->group("");  // Hidden, and refused with advice.
}

/// LBANN's command line has no command's name, and so is told from the experiment's by its options.
bool names_lbann_files(std::span<const char* const> arguments) {
  return arguments.front()[0] == '-' && std::ranges::any_of(arguments, [](std::string_view argument) {
           const std::string_view name = argument.substr(0, argument.find('='));
           return name == "--model" || name == "--reader" || argument.ends_with(".prototext");
         });
}

struct Entry {
  std::string_view name;
  void (*declare)(const Command&, Options&);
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
  Options options;
  options.command = entry.run;
  CLI::App app("", skipped ? fmt::format("{} {}", argv[0], entry.name) : argv[0]);
  entry.declare({app, options}, options);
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
