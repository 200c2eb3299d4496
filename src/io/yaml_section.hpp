#pragma once

#include <yaml-cpp/yaml.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/bounds.hpp"
#include "core/error.hpp"

namespace pragmanet {

/// A mapping in a YAML file, read strictly: every error has the file and the line, and nothing is ignored.
class Section {
 public:
  /// What `$name` stands for.
  using Values = std::map<std::string, std::string>;

  /// `what` names it in messages: "a layer". If it came from no file, errors have no place.
  Section(const YAML::Node& node, std::string file, std::string what);

  /// The same, with these values in it and in all that lies inside it. Errors name the `place`.
  Section with(Values values, const std::string& place = "") const;
  const Values& values() const { return *values_; }

  std::vector<std::string> keys() const;

  /// For a key that is missing: throws, and names any that looks like a slip for it.
  [[noreturn]] void suggest(const std::string& key) const;

  /// Refuses any other key, and suggests the nearest of these.
  void allow(const std::vector<std::string>& keys) const;

  bool has(const std::string& key) const { return node_[key].IsDefined(); }

  // Without `otherwise`, the key must be there.
  std::string text(const std::string& key) const;
  std::vector<std::string> texts(const std::string& key) const;  ///< A list, or one alone.
  Section section(const std::string& key) const;
  std::vector<Section> list(const std::string& key, const std::string& what) const;

  template <class T>
  T number(const std::string& key, const Bounds<T>& bounds,
           std::optional<std::type_identity_t<T>> otherwise = {}) const {
    if (otherwise && !has(key)) return *otherwise;
    return parse(key, text(key), bounds);
  }

  template <class T>
  std::vector<T> numbers(const std::string& key, const Bounds<T>& bounds) const {
    std::vector<T> all;
    for (const std::string& item : texts(key)) all.push_back(parse(key, item, bounds));
    return all;
  }

  bool flag(const std::string& key, bool otherwise) const {
    return choice<bool>(key, {{"true", true}, {"false", false}}, otherwise);
  }

  template <class T>
  T choice(const std::string& key, const std::map<std::string, T>& choices,
           std::optional<std::type_identity_t<T>> otherwise = {}) const {
    if (otherwise && !has(key)) return *otherwise;
    if (const auto found = choices.find(lower_case(text(key))); found != choices.end()) return found->second;
    std::vector<std::string> names;
    names.reserve(choices.size());
    for (const auto& entry : choices) names.push_back(entry.first);
    throw error_at(key, unknown(key, text(key), names));
  }

  Error error(const std::string& message) const { return error_at(node_, message); }
  Error error_at(const std::string& key, const std::string& message) const;

  static std::string unknown(const std::string& kind, const std::string& word,
                             const std::vector<std::string>& known);

 private:
  template <class T>
  T parse(const std::string& key, const std::string& item, const Bounds<T>& bounds) const {
    const std::optional<T> value = bounds.parse(item);
    if (!value) throw error_at(key, fmt::format("'{}' must be {}, not '{}'", key, bounds.expected, item));
    return *value;
  }

  Section inner(const YAML::Node& node, std::string what) const;
  std::string evaluate(const std::string& key, const YAML::Node& node) const;
  Error error_at(const YAML::Node& node, const std::string& message) const;
  YAML::Node value(const std::string& key) const;

  YAML::Node node_;
  std::string file_, what_, place_;
  std::shared_ptr<const Values> values_ = std::make_shared<Values>();
};

}  // namespace pragmanet
