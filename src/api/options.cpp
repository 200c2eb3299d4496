#include "api/options.hpp"

#include <algorithm>

#include "run/option.hpp"

namespace pragmanet {

v1::Option::Option(std::string key, double number) : Option(std::move(key), fmt::format("{}", number)) {}

run::Settings api::with_options(run::Settings settings, const Options& given, const std::string& names,
                                const char* call) {
  vet_openmp_variables();
  const std::vector<run::Option> all = run::options_for(settings);
  for (const auto& [name, value] : given) {
    if (std::ranges::count(split(names, ' '), name) == 0)
      throw UsageError("{} has no option '{}'; its options are: {}", call, printable(name), names);
    if (value.empty()) throw UsageError("the option '{}' is empty", name);
    std::ranges::find(all, "--" + name, &run::Option::name)->take(value);
  }
  return settings;
}

std::string api::in_own_words(std::string message) {
  for (std::size_t at = 0; (at = message.find("--", at)) != std::string::npos; ++at) {
    const std::string name =
        message.substr(at + 2, message.find_first_not_of("abcdefghijklmnopqrstuvwxyz-", at) - at - 2);
    const bool ours =
        std::ranges::count(split(fmt::format("model {} {} {}", kOfNet, kOfRecipe, kOfFiles), ' '), name) > 0;
    if (ours && (at == 0 || message[at - 1] == ' ')) message.replace(at, name.size() + 2, "'" + name + "'");
  }
  return message;
}

}  // namespace pragmanet
