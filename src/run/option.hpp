// The names that every front gives to settings, and how a word becomes a value.
#pragma once

#include <functional>
#include <map>

#include "core/error.hpp"
#include "core/spec/bounds.hpp"
#include "run/settings.hpp"

namespace pragmanet::run {

/// It writes to its target, which must outlive it.
struct Option {
  std::string name;  ///< "--lr", or "MODEL" for one that is known by its place.
  std::string type;  ///< For a help text. A flag has none, and takes "true" or "false".
  std::string help;
  std::function<void(const std::string&)> take;
  bool repeats = false;
};

/// One for each setting.
std::vector<Option> options_for(Settings& settings);

inline constexpr Bounds<Index> kDeviceCount{1, 1024, "a whole number from 1 to 1024"};

template <class Target, class T>
Option number(const std::string& name, Target& target, const Bounds<T>& bounds, const std::string& help) {
  return {name, std::is_integral_v<T> ? "N" : "X", help, [name, &target, bounds](const std::string& text) {
            const std::optional<T> value = bounds.parse(text);
            if (!value) throw UsageError("{} must be {}, not '{}'", name, bounds.expected, text);
            target = T{*value};
          }};
}

template <class T, class Target>
Option choice(const std::string& name, Target& target, const std::map<std::string, T>& choices,
              const std::string& help) {
  std::string names;
  for (const auto& entry : choices) names += (names.empty() ? "" : "|") + entry.first;
  return {name, names, help, [name, &target, choices, names](const std::string& text) {
            if (!choices.contains(text))
              throw UsageError("{} must be one of {}, not '{}'", name, names, text);
            target = choices.at(text);
          }};
}

template <class Target>
Option text(const std::string& name, Target& target, const std::string& type, const std::string& help) {
  return {name, type, help, [name, &target](const std::string& given) {
            if (given.empty()) throw UsageError("{} is empty", name);
            target = given;
          }};
}

inline Option flag(const std::string& name, bool& target, const std::string& help) {
  Option option = choice<bool>(name, target,
                               {{"true", true},
                                {"1", true},
                                {"on", true},
                                {"yes", true},
                                {"false", false},
                                {"0", false},
                                {"off", false},
                                {"no", false}},
                               help);
  option.type.clear();
  return option;
}

}  // namespace pragmanet::run
