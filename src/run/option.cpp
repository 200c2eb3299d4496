#include "run/option.hpp"

#include <algorithm>
#include <regex>

#include "backend/registry.hpp"

namespace pragmanet::run {
namespace {

using Word = const std::string&;

double seconds_in(const std::string& text) {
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

Range steps_in(Word text) {
  const std::vector<std::string> ends = split(text, ':');
  const std::optional<Index> first = kCountFromZero.parse(ends.front()),
                             last = kCountFromZero.parse(ends.back());
  if (ends.size() != 2 || !first || !last || *first >= *last)
    throw UsageError("--profile-steps must be A:B with A less than B, such as 5:10, not '{}'", text);
  return {*first, *last};
}

std::vector<std::string> backends_in(Word text) {
  const std::vector<std::string> known = backend_names();
  std::vector<std::string> names = split(text, ',');
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) == 0)
      throw UsageError("--backend must be one of {}, not '{}'", listed(known), name);
    if (std::ranges::count(names, name) > 1) throw UsageError("--backend names {} twice", name);
  }
  return names;
}

void set_parameter(ModelSettings& parameters, Word text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos)
    throw UsageError("--set takes NAME=VALUE, such as width=512, not '{}'", text);
  parameters[text.substr(0, equals)] = text.substr(equals + 1);
}

ClassWeights class_weights_in(Word text) {
  ClassWeights weights;
  if (text == "balanced") return weights;
  for (const std::string& word : split(text, ',')) {
    const std::optional<double> weight = kPositive.parse(trimmed(word));
    if (!weight)
      throw UsageError("--class-weights must be 'balanced', or a number above 0 for each class, not '{}'",
                       text);
    weights.given.push_back(*weight);
  }
  return weights;
}

Option per_channel(const std::string& name, std::vector<double>& target, const Bounds<double>& bounds,
                   const std::string& help) {
  return {name, "X,...", help, [name, &target, bounds](Word text) {
            target.clear();
            for (const std::string& word : split(text, ',')) {
              const std::optional<double> value = bounds.parse(trimmed(word));
              if (!value)
                throw UsageError("{} must be {}, or one for each channel with commas between, not '{}'", name,
                                 bounds.expected, text);
              target.push_back(*value);
            }
          }};
}

}  // namespace

std::vector<Option> options_for(Settings& settings) {
  ModelChoice& model = settings.model;
  DataSettings& data = settings.data;
  RecipeSettings& recipe = settings.recipe;
  PlacementSettings& placement = settings.placement;
  OutputSettings& output = settings.output;
  const std::map<std::string, bool> on_off{{"on", true}, {"off", false}};
  std::map<std::string, Precision> precisions;
  for (const Precision precision : kPrecisions) precisions[std::string(name_of(precision))] = precision;
  using cluster::Reduction;
  return {
      text("MODEL", model.name, "TEXT", "A built-in model, or a YAML or ONNX file"),
      text("WEIGHTS", model.weights, "PATH", "A model.safetensors, the run's folder, or an ONNX file"),
      text("--model", model.name, "MODEL", "The model, for weights that PyTorch saved"),
      {"--set", "NAME=VALUE", "Change a parameter that the model declares",
       [&](Word word) { set_parameter(model.parameters, word); }, true},
      {"--size", "N|HxW", "The input's size: short for --set size=N",
       [&](Word word) { model.parameters["size"] = word; }},
      {"--input", "imagenet|plain", "How an ONNX file's pictures were prepared, if it has no record of that",
       [&](Word word) { model.parameters["input"] = word; }},
      number("--scale", model.scale, kDivisor,
             "Divide the input by this first (default: the model's, or by the data's type)"),
      per_channel("--mean", model.mean, kMean, "Then subtract this mean, or one for each channel"),
      per_channel("--deviation", model.deviation, kDeviation, "Then divide by this standard deviation"),
      text("--init", model.init, "FILE",
           "Start from the weights of a run, a safetensors file or an ONNX file"),
      choice<bool>("--classes", model.new_classes, {{"auto", true}},
                   "Replace the last layer of the given weights by a new one that fits the data"),

      text("--data", data.root, "PATH",
           "A data set's folder or file, or 'synthetic' (default: MNIST, or else Fashion-MNIST)"),
      text("--label", data.label, "NAME",
           "The column or TFRecord feature that has the labels; 'coarse' for CIFAR-100's 20"),
      text("--feature", data.feature, "NAME,...", "The input's columns in a table, or feature in a TFRecord"),
      flag("--stream", data.stream, "Read samples as they are needed, even if they would fit in memory"),
      flag("--skip-bad-images", data.skip_bad_images, "Leave out pictures that can't be decoded"),
      flag("--transpose", data.transpose, "The data set has rows and columns swapped, as EMNIST does"),
      number("--label-offset", data.label_offset, kLabelOffset, "The label of the first class (default: 0)"),

      number("--epochs", recipe.epochs, kEpochCount, "Passes over the training samples"),
      number("--batch", recipe.batch, kCount, "Samples in a step, over all devices and ranks"),
      number("--batch-per-device", recipe.batch_per_device, kExtent,
             "Samples in a step on each device, in place of --batch"),
      number("--lr", recipe.rate, kNonNegative, "Learning rate"),
      number("--lr-batch", recipe.rate_batch, kCount,
             "Scale the learning rate by the real batch size over N"),
      choice("--schedule", recipe.schedule, schedules_by_name(), "The learning rate's schedule"),
      choice("--optimizer", recipe.optimizer, methods_by_name(), "The optimizer"),
      number("--momentum", recipe.momentum, kMomentum, "SGD's momentum, or Adam's first beta"),
      number("--decay", recipe.decay, kNonNegative, "Weight decay"),
      {"--freeze", "PATTERN", "Don't train these layers or tensors",
       [&](Word word) { recipe.frozen.push_back(word); }, true},
      number("--seed", recipe.seed, kSeed,
             "The random seed of the first weights and the shuffle (default: 1)"),
      flag("--no-shuffle", recipe.no_shuffle, "Take samples in file order"),
      flag("--no-augment", recipe.no_augment, "Leave out the recipe's own augmentation"),
      flag("--flip", recipe.flip, "Flip half of the training images, left to right"),
      number("--pad", recipe.pad, kPadding, "Pad images by N pixels, and crop them at random"),
      number("--zoom", recipe.zoom, kZoom, "Crop at least this share of the area at random, and resize it"),
      number("--jitter", recipe.jitter, kJitter,
             "Change brightness, contrast and saturation by up to this share"),
      number("--mixup", recipe.mixup, kMixup, "Blend pairs of samples, with this alpha"),
      number("--average", recipe.average, kBelowOne,
             "Test and save a moving average of the weights, such as 0.99"),
      choice<bool>("--statistics", recipe.measures_statistics, {{"measured", true}, {"running", false}},
                   "Batch norm's saved statistics: measured anew (default), or running averages"),
      {"--class-weights", "balanced|X,...", "Weigh each class in the training loss",
       [&](Word word) { recipe.class_weights = class_weights_in(word); }},
      flag("--path-wise", recipe.path_wise,
           "Train one of the recipe's paths in each epoch, and freeze the others"),
      number("--validation", recipe.validation, kBelowOne,
             "The share of the training samples to test on after each epoch"),
      number("--target", recipe.target, kNonNegative,
             "Stop when the recipe's target metric, or else the first metric, reaches X"),

      number("--devices", placement.devices, kDeviceCount, "Devices that share each batch (default: 1)"),
      choice<Placement>("--on", placement.on,
                        {{"auto", Placement::automatic}, {"cpu", Placement::cpu}, {"gpu", Placement::gpu}},
                        "Where to run; gpu fails rather than use the host (default: auto)"),
      {"--backend", "NAME", "The back end: " + listed(backend_names()) + "; bench and check take a list",
       [&](Word word) { placement.backends = backends_in(word); }},
      choice("--precision", placement.precision, precisions,
             "The precision of matrix products (default: fp32)"),
      flag("--deterministic", placement.deterministic,
           "Make cudnn repeat bit for bit, as the others always do"),
      choice("--fuse", placement.fuse, on_off,
             "Fuse neighbouring layers; with off, each layer has its own kernel and time"),
      choice("--timers", placement.timers, on_off, "Time each layer; with off, only whole steps are timed"),
      choice<bool>("--map", placement.map_per_kernel, {{"resident", false}, {"per-kernel", true}},
                   "Keep tensors on the device (default), or copy them in and out for each kernel"),
      choice<Reduction>("--reduce", placement.reduction,
                        {{"auto", Reduction::automatic}, {"mpi", Reduction::mpi}, {"nccl", Reduction::nccl}},
                        "The library that sums gradients over ranks (default: auto)"),
      flag("--inference", placement.inference, "Time only the forward pass, as a test runs it"),

      text("--out", output.out, "DIR",
           "The folder for weights, metrics and timers (default: runs/<time>-<model>)"),
      flag("--overwrite", output.overwrite, "Replace what an earlier command wrote there"),
      flag("--resume", output.resume, "Continue the run in --out from its checkpoint"),
      number("--checkpoint-every", output.checkpoint_every, kCountFromZero,
             "Steps between checkpoints, besides those after each epoch"),
      number("--test-every", output.test_every, kCountFromZero,
             "Epochs between tests; 0 tests only at the end"),
      {"--max-time", "TIME", "Save and stop within this time: seconds, 90m, 12h, H:MM:SS or D-H:MM:SS",
       [&](Word word) { output.max_seconds = seconds_in(word); }},
      text("--trace", output.trace, "FILE", "Write the steps as Chrome JSON, for Perfetto"),
      {"--profile-steps", "A:B", "Show profilers and the trace only steps A to B - 1, counted from 0",
       [&](Word word) { output.profile_steps = steps_in(word); }},
  };
}

}  // namespace pragmanet::run
