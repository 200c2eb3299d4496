#pragma once

#include <yaml-cpp/yaml.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/bounds.hpp"
#include "core/error.hpp"

namespace pragmanet {

/// A mapping in a YAML file, read strictly: every error has the file and the line, and nothing is ignored.
class Section {
 public:
  /// `what` names it in messages: "a layer".
  Section(const YAML::Node& node, std::string file, std::string what);

  /// Refuses any other key, and suggests the nearest of these.
  void allow(const std::vector<std::string>& keys) const;

  bool has(const std::string& key) const { return node_[key].IsDefined(); }

  // Without `otherwise`, the key must be there.
  std::string text(const std::string& key) const;
  Section section(const std::string& key) const;
  std::vector<Section> list(const std::string& key, const std::string& what) const;

  template <class T>
  T number(const std::string& key, const Bounds<T>& bounds,
           std::optional<std::type_identity_t<T>> otherwise = {}) const {
    if (otherwise && !has(key)) return *otherwise;
    const std::optional<T> value = bounds.parse(text(key));
    if (!value)
      throw error_at(key, fmt::format("'{}' must be {}, not '{}'", key, bounds.expected, text(key)));
    return *value;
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

 private:
  static std::string unknown(const std::string& kind, const std::string& word,
                             const std::vector<std::string>& known);
  Error error_at(const YAML::Node& node, const std::string& message) const;
  YAML::Node value(const std::string& key) const;

  YAML::Node node_;
  std::string file_, what_;
};

/// The one document in `text`.
YAML::Node parse_yaml(std::string text, const std::string& file);

}  // namespace pragmanet
