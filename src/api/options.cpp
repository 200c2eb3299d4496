#include "api/options.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace pragmanet {

v1::Option::Option(std::string key, double number) : Option(std::move(key), fmt::format("{}", number)) {}

namespace api {
namespace {

// A name that has been here is promised for good.
constexpr const char* kOfNet = "set on devices backend precision fuse timers deterministic";
constexpr const char* kOfRecipe =
    "epochs batch lr momentum decay optimizer schedule seed freeze validation target no-shuffle no-augment";
constexpr const char* kOfFiles = "label feature label-offset transpose stream skip-bad-images";

/// `names` have spaces between them.
cli::Options parse(const Options& given, const std::string& names, const char* call) {
  const std::vector<std::string> known = split(names, ' ');
  std::vector<std::string> words{"pragmanet", "train", "MODEL"};
  std::optional<std::string> model;
  for (const auto& [name, value] : given) {
    if (std::ranges::count(known, name) == 0)
      throw UsageError("{} has no option '{}'; its options are: {}", call, printable(name), names);
    if (value.empty()) throw UsageError("the option '{}' is empty", name);
    if (name == "model") {
      model = value;
    } else {
      words.push_back(fmt::format("--{}={}", name, value));
    }
  }
  std::vector<const char*> arguments(words.size());
  std::ranges::transform(words, arguments.begin(), [](const std::string& word) { return word.c_str(); });
  cli::Options options = cli::parse_arguments(static_cast<int>(arguments.size()), arguments.data()).value();
  options.model = model;
  return options;
}

}  // namespace

cli::Options options_for_model(const Options& given) { return parse(given, kOfNet, "a new net"); }

cli::Options options_for_weights(const Options& given) {
  return parse(given, fmt::format("model {}", kOfNet), "from_weights");
}

cli::Options options_for_training_on_files(const Options& given) {
  return parse(given, fmt::format("{} {}", kOfRecipe, kOfFiles), "train");
}

cli::Options options_for_training_on_arrays(const Options& given) {
  return parse(given, kOfRecipe, "train, on arrays,");
}

cli::Options options_for_evaluating(const Options& given) { return parse(given, kOfFiles, "evaluate"); }

}  // namespace api
}  // namespace pragmanet
