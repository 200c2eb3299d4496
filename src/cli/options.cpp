#include "cli/options.hpp"

#include <CLI/CLI.hpp>
#include <array>

#include "backend/registry.hpp"
#include "check/check.hpp"
#include "cli/commands.hpp"
#include "core/bounds.hpp"
#include "core/error.hpp"
#include "pragmanet/version.hpp"

namespace pragmanet::cli {
namespace {

constexpr Bounds<Index> kDeviceCount{1, 1024, "a whole number from 1 to 1024"};
constexpr Bounds<Index> kStep{0, kCount.most, "a whole number from 0 to 2^50"};
constexpr Bounds<Index> kLabel{0, 255, "a whole number from 0 to 255"};
constexpr Bounds<std::uint64_t> kSeed{0, std::numeric_limits<std::uint64_t>::max(),
                                      "a whole number from 0 to 2^64 - 1"};

constexpr const char* kUsage = R"(Usage:
  {0} TRAIN TEST BATCHES EPOCHS DEVICES [options]   the PMAM'23 experiment, with its log
  {0} train MODEL [options]                         any model, with a progress bar and a summary
  {0} eval WEIGHTS [--data DIR]                     loss, accuracy, confusion matrix
  {0} predict WEIGHTS IMAGE|FOLDER...               class name and probability for each
  {0} bench MODEL [--batch N] [--json]              ms per batch by layer
  {0} check [--only KERNEL]                         every kernel against double precision
  {0} info [MODEL]                                  build, devices, back ends; a model's shapes

For example: {0} 60000 10000 8 100 1
MODEL is a built-in model, such as pmam23, or a YAML file. Add --help to see a command's options.
)";

template <class T>
using Choices = std::map<std::string, T>;

Choices<std::string> by_own_name(const std::vector<std::string>& names) {
  Choices<std::string> choices;
  for (const std::string& name : names) choices[name] = name;
  return choices;
}

/// Declares one command's arguments. Values are converted here, since CLI11 would read 010 as eight.
class Command {
 public:
  Command(CLI::App& app, Options& options) : app_(app), options_(options) {}

  template <class Target, class T>
  CLI::Option* number(const std::string& name, Target& target, const Bounds<T>& bounds,
                      const std::string& help) {
    return add(name, std::is_integral_v<T> ? "N" : "X", help,
               [name, &target, bounds](const std::string& text) {
                 const std::optional<T> value = bounds.parse(text);
                 if (!value) throw UsageError("{} must be {}, not '{}'", name, bounds.expected, text);
                 const T number = *value;
                 target = number;
               });
  }

  template <class Target, class T>
  void choice(const std::string& name, Target& target, const Choices<T>& choices, const std::string& help) {
    std::string names;
    for (const auto& entry : choices) names += (names.empty() ? "" : "|") + entry.first;
    add(name, names, help, [name, &target, choices, names](const std::string& text) {
      if (!choices.contains(text)) throw UsageError("{} must be one of {}, not '{}'", name, names, text);
      target = choices.at(text);
    });
  }

  template <class Target>
  CLI::Option* path(const std::string& name, Target& target, const std::string& type,
                    const std::string& help) {
    return add(name, type, help, [name, &target](const std::string& text) {
      if (text.empty()) throw UsageError("{} is empty", name);
      target = text;
    });
  }

  void flag(const std::string& name, bool& target, const std::string& help) {
    app_.add_flag(name, target, help);
  }

  /// An option that may be given many times.
  void each(const std::string& name, const std::string& type, const std::string& help,
            const std::function<void(const std::string&)>& take) {
    app_.add_option_function<std::vector<std::string>>(
            name, [take](const std::vector<std::string>& all) { std::ranges::for_each(all, take); }, help)
        ->type_name(type)
        ->allow_extra_args(false);
  }

  void settings() {
    each("--set", "NAME=VALUE", "Change a parameter that the model declares",
         [&options = options_](const std::string& text) {
           const std::size_t equals = text.find('=');
           if (equals == 0 || equals == std::string::npos)
             throw UsageError("--set takes NAME=VALUE, such as width=512, not '{}'", text);
           options.settings[text.substr(0, equals)] = text.substr(equals + 1);
         });
  }

  CLI::Option* model() {
    settings();
    return path("MODEL", options_.model, "", "A built-in model or a YAML file");
  }

  void weights() {
    path("WEIGHTS", options_.weights, "", "A model.safetensors, or the run's folder")->required();
    path("--model", options_.model, "MODEL", "The model, for weights that PyTorch saved");
    settings();
  }

  void skip_bad_images() {
    flag("--skip-bad-images", options_.skip_bad_images, "Leave out pictures that can't be decoded");
  }

  void data() {
    path("--data", options_.data, "PATH",
         "A data set's folder or file, or 'synthetic' (default: MNIST, or else Fashion-MNIST)");
    path("--label", options_.label, "NAME",
         "The answer's column in a table, feature in a TFRecord, or CIFAR-100's 'coarse'");
    path("--feature", options_.feature, "NAME", "The input's feature in a TFRecord");
    flag("--stream", options_.stream, "Read samples as they are needed, even if they would fit in memory");
    skip_bad_images();
    flag("--transpose", options_.transpose, "The data set has rows and columns swapped, as EMNIST does");
    number("--label-offset", options_.label_offset, kLabel,
           "The label of the first class in IDX files (default: 0)");
  }

  void backends(bool several) {
    const std::vector<std::string> known = backend_names();
    add("--backend", several ? "NAME,..." : "NAME", "Whose kernels to use: " + listed(known),
        [&options = options_, known, several](const std::string& text) {
          options.backends = split(text, ',');
          if (options.backends.size() > 1 && !several)
            throw UsageError("only bench and check take several back ends");
          for (const std::string& name : options.backends) {
            if (std::ranges::count(known, name) == 0)
              throw UsageError("--backend must be one of {}, not '{}'", listed(known), name);
            if (std::ranges::count(options.backends, name) > 1)
              throw UsageError("--backend names {} twice", name);
          }
        });
  }

  void profile_steps() {
    add("--profile-steps", "A:B", "Show profilers and the trace only steps A to B - 1, counted from 0",
        [&options = options_](const std::string& text) {
          const std::vector<std::string> ends = split(text, ':');
          const std::optional<Index> first = kStep.parse(ends.front()), last = kStep.parse(ends.back());
          if (ends.size() != 2 || !first || !last || *first >= *last) {
            throw UsageError("--profile-steps must be A:B with A less than B, such as 5:10, not '{}'", text);
          }
          options.profile_steps = Range{*first, *last};
        });
  }

  void backend(bool several) {
    Choices<Precision> precisions;
    for (const Precision precision : kPrecisions) precisions[std::string(name_of(precision))] = precision;
    choice(
        "--on", options_.placement,
        Choices<Placement>{{"auto", Placement::automatic}, {"cpu", Placement::cpu}, {"gpu", Placement::gpu}},
        "Where to run; gpu fails rather than use the host (default: auto)");
    backends(several);
    choice("--precision", options_.precision, precisions,
           "Rounding of matrix products' operands (default: fp32)");
  }

  void execution(bool several_backends = false) {
    backend(several_backends);
    flag("--deterministic", options_.deterministic, "Make cudnn repeat bit for bit, as the others always do");
    choice("--fuse", options_.fuse, kOnOff, "off gives every layer and update its own kernel and time");
  }

  void devices() {
    number("--devices", options_.devices, kDeviceCount, "Devices that share each batch (default: 1)");
  }
  void batch() { number("--batch", options_.batch, kCount, "Images in a step, over all devices"); }
  void json() { flag("--json", options_.json, "Print JSON"); }

  void stepping(bool several_backends = false) {
    data();
    execution(several_backends);
    choice("--map", options_.map_per_kernel, Choices<bool>{{"resident", false}, {"per-kernel", true}},
           "per-kernel keeps tensors on the host, and copies them round every kernel");
    path("--trace", options_.trace, "FILE", "Write the steps as Chrome JSON, for Perfetto");
    profile_steps();
    choice("--timers", options_.timers, kOnOff, "off times whole steps only");
    path("--init", options_.init, "FILE", "Start from these safetensors weights");
    number("--seed", options_.seed, kSeed, "For the first weights and the shuffle (default: 1)");
    number("--lr", options_.rate, kNonNegative, "Learning rate");
    choice("--optimizer", options_.optimizer, methods_by_name(), "How gradients become steps");
    number("--momentum", options_.momentum, kMomentum, "SGD's momentum, or Adam's first beta");
    each("--freeze", "PATTERN", "Leave these layers as they are",
         [&options = options_](const std::string& text) { options.frozen.push_back(text); });
    number("--decay", options_.decay, kNonNegative, "Weight decay");
    flag("--no-shuffle", options_.no_shuffle, "Take images in file order");
  }

  void training() {
    stepping();
    choice("--schedule", options_.schedule, schedules_by_name(), "How the rate changes over the run");
    number("--test-every", options_.test_every, kStep, "Epochs between tests; 0 tests only at the end");
    path("--out", options_.out, "DIR", "For the weights, metrics and timers (default: runs/<time>-<model>)");
    flag("--overwrite", options_.overwrite, "Replace an earlier run in --out");
  }

 private:
  static inline const Choices<bool> kOnOff{{"on", true}, {"off", false}};

  CLI::Option* add(const std::string& name, const std::string& type, const std::string& help,
                   const std::function<void(const std::string&)>& take) {
    return app_.add_option_function<std::string>(name, take, help)->type_name(type)->take_last();
  }

  CLI::App& app_;
  Options& options_;
};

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
  command.number("--epochs", options.epochs, kEpochCount, "Passes over the training images");
  command.batch();
  command.devices();
  command.training();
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
  command.number("--steps", options.steps, kEpochCount,
                 "Timed steps (default: 20, or 5 and up in 10 seconds)");
  command.devices();
  command.stepping(true);
  command.path("--baseline", options.baseline, "FILE", "Compare with a saved --json");
  command.json();
}

void declare_check(CLI::App& app, Options& options) {
  Command command(app, options);
  command.choice("--only", options.only, by_own_name(check::kernel_names()), "Just this kernel");
  command.number("--devices", options.most_devices, kDeviceCount, "Just the first so many offload devices");
  command.flag("--quick", options.quick, "Just the smallest cases");
  command.backend(true);
}

void declare_info(CLI::App& app, Options& options) {
  Command command(app, options);
  command.model();
  command.batch();
  command.data();
  command.path("--samples", options.samples, "PNG",
               "Write some training images of each class, as the model sees them");
}

struct Entry {
  std::string_view name;
  void (*declare)(CLI::App&, Options&);
  void (*run)(const Options&);
};

constexpr Entry kExperiment{"", declare_experiment, run_experiment};
constexpr std::array kCommands{
    Entry{"train", declare_train, run_train},       Entry{"eval", declare_eval, run_eval},
    Entry{"predict", declare_predict, run_predict}, Entry{"bench", declare_bench, run_bench},
    Entry{"check", declare_check, run_check},       Entry{"info", declare_info, run_info},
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
  const Entry& entry = find_command(argv[1]);
  const int skipped = entry.name.empty() ? 0 : 1;
  Options options{.command = entry.run};
  CLI::App app("", skipped ? fmt::format("{} {}", argv[0], entry.name) : argv[0]);
  entry.declare(app, options);
  require_known_options(app, std::span(argv + 1, argv + argc));
  try {
    app.parse(argc - skipped, argv + skipped);
  } catch (const CLI::Success& answer) {
    if (!skipped && answer.get_name() == "CallForHelp")
      fmt::print("{}\nThe experiment's own arguments:\n", usage);
    app.exit(answer);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw UsageError("{}; see '{} --help'", error.what(), app.get_name());
  }
  return options;
}

}  // namespace pragmanet::cli
