// The options that commands share. Only options.cpp includes this, since CLI11 is slow to compile.
#pragma once

#include <CLI/CLI.hpp>
#include <regex>

#include "backend/registry.hpp"
#include "cli/options.hpp"
#include "core/bounds.hpp"
#include "core/error.hpp"

namespace pragmanet::cli {

inline constexpr Bounds<Index> kDeviceCount{1, 1024, "a whole number from 1 to 1024"};

template <class T>
using Choices = std::map<std::string, T>;

inline Choices<std::string> by_own_name(const std::vector<std::string>& names) {
  Choices<std::string> choices;
  for (const std::string& name : names) choices[name] = name;
  return choices;
}

inline double seconds_in(const std::string& text) {
  std::smatch found;
  const auto is = [&](const char* form) {
    return text.size() < 30 && std::regex_match(text, found, std::regex(form));
  };
  const auto number = [&](int group) { return parse_number<double>(found.str(group)).value_or(0); };
  double seconds = 0;
  if (is(R"((\d+\.?\d*)([smh]?))")) seconds = number(1) * (found[2] == "h" ? 3600 : found[2] == "m" ? 60 : 1);
  if (is(R"((?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d))"))
    seconds = ((number(1) * 24 + number(2)) * 60 + number(3)) * 60 + number(4);
  if (seconds == 0)
    throw UsageError("--max-time must be seconds, or like 90m, 12h, 1:30:00 or 2-0:00:00, not '{}'", text);
  return seconds;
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
    add("--size", "N|HxW", "The input's size: short for --set size=N",
        [&options = options_](const std::string& text) { options.settings["size"] = text; });
    per_channel("--mean", options_.mean, kMean,
                "Subtracted from the input, where a byte counts as byte / 255");
    per_channel("--deviation", options_.deviation, kDeviation, "What the input is then divided by");
  }

  void classes() {
    choice("--classes", options_.new_classes, Choices<bool>{{"auto", true}},
           "Replace the last layer of the given weights by a new one that fits the data");
  }

  CLI::Option* model() {
    settings();
    return path("MODEL", options_.model, "", "A built-in model, or a YAML or ONNX file");
  }

  void weights() {
    path("WEIGHTS", options_.weights, "", "A model.safetensors, the run's folder, or an ONNX file")
        ->required();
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
    number("--label-offset", options_.label_offset, kLabelOffset,
           "The label of the first class (default: 0)");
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
          const std::optional<Index> first = kCountFromZero.parse(ends.front()),
                                     last = kCountFromZero.parse(ends.back());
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
  void batch() { number("--batch", options_.batch, kCount, "Samples in a step, over all devices and ranks"); }
  void batch_per_device() {
    number("--batch-per-device", options_.batch_per_device, kExtent,
           "Makes the batch follow the number of devices and ranks");
    number("--lr-batch", options_.rate_batch, kCount,
           "The batch that the rate is meant for; it is scaled to the real one");
  }
  void json() { flag("--json", options_.json, "Print JSON"); }

  void stepping(bool several_backends = false) {
    data();
    execution(several_backends);
    choice("--map", options_.map_per_kernel, Choices<bool>{{"resident", false}, {"per-kernel", true}},
           "per-kernel keeps tensors on the host, and copies them round every kernel");
    using cluster::Reduction;
    choice("--reduce", options_.reduction,
           Choices<Reduction>{
               {"auto", Reduction::automatic}, {"mpi", Reduction::mpi}, {"nccl", Reduction::nccl}},
           "What sums the gradients of several ranks (default: auto)");
    path("--trace", options_.trace, "FILE", "Write the steps as Chrome JSON, for Perfetto");
    profile_steps();
    choice("--timers", options_.timers, kOnOff, "off times whole steps only");
    path("--init", options_.init, "FILE", "Start from these safetensors weights");
    classes();
    number("--seed", options_.seed, kSeed, "For the first weights and the shuffle (default: 1)");
    number("--lr", options_.rate, kNonNegative, "Learning rate");
    choice("--optimizer", options_.optimizer, methods_by_name(), "How gradients become steps");
    number("--momentum", options_.momentum, kMomentum, "SGD's momentum, or Adam's first beta");
    each("--freeze", "PATTERN", "Leave these layers as they are",
         [&options = options_](const std::string& text) { options.frozen.push_back(text); });
    number("--decay", options_.decay, kNonNegative, "Weight decay");
    flag("--no-shuffle", options_.no_shuffle, "Take samples in file order");
  }

  void training() {
    stepping();
    choice("--schedule", options_.schedule, schedules_by_name(), "How the rate changes over the run");
    number("--test-every", options_.test_every, kCountFromZero,
           "Epochs between tests; 0 tests only at the end");
    path("--out", options_.out, "DIR", "For the weights, metrics and timers (default: runs/<time>-<model>)");
    flag("--overwrite", options_.overwrite, "Replace an earlier run in --out");
    flag("--resume", options_.resume, "Continue the run in --out from its checkpoint");
    number("--checkpoint-every", options_.checkpoint_every, kCountFromZero,
           "Steps between checkpoints, besides those after each epoch");
    add("--max-time", "TIME", "Save and stop within so many seconds, or 90m, 12h, H:MM:SS or D-H:MM:SS",
        [&options = options_](const std::string& text) { options.max_seconds = seconds_in(text); });
  }

 private:
  static inline const Choices<bool> kOnOff{{"on", true}, {"off", false}};

  void per_channel(const std::string& name, std::vector<double>& target, const Bounds<double>& bounds,
                   const std::string& help) {
    add(name, "X,...", help, [name, &target, bounds](const std::string& text) {
      target.clear();
      for (const std::string& word : split(text, ',')) {
        const std::optional<double> value = bounds.parse(trimmed(word));
        if (!value)
          throw UsageError("{} must be {}, or one for each channel with commas between, not '{}'", name,
                           bounds.expected, text);
        target.push_back(*value);
      }
    });
  }

  CLI::Option* add(const std::string& name, const std::string& type, const std::string& help,
                   const std::function<void(const std::string&)>& take) {
    return app_.add_option_function<std::string>(name, take, help)->type_name(type)->take_last();
  }

  CLI::App& app_;
  Options& options_;
};

}  // namespace pragmanet::cli
