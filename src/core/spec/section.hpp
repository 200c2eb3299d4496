#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/spec/bounds.hpp"
#include "core/spec/spec.hpp"

namespace pragmanet {

/// The keys of a Spec, which must outlive it, read strictly: every error has the file and the line, and
/// nothing is ignored.
class Section {
 public:
  /// What `$name` stands for.
  using Values = std::map<std::string, std::string>;

  /// `what` names it in messages: "a layer". If it came from no file, errors have no place.
  Section(const Spec& spec, std::string what, const Origin& parent = {});

  /// The same, with these values in it and in all that lies inside it. Errors name the `place`.
  Section with(Values values, const std::string& place = "") const;
  const Values& values() const { return *values_; }

  std::vector<std::string> keys() const;

  /// For a key that is missing: throws, and names any that looks like a slip for it.
  [[noreturn]] void suggest(const std::string& key) const;

  /// Refuses any other key, and suggests the nearest of these.
  void allow(const std::vector<std::string>& keys) const;

  bool has(const std::string& key) const { return spec_->find(key) != nullptr; }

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

  bool flag(const std::string& key, bool otherwise, const char* no = "false",
            const char* yes = "true") const {
    return choice<bool>(key, {{yes, true}, {no, false}}, otherwise);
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

  Error error(const std::string& message) const { return error_at(origin_.line, message); }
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

  Section inner(const Spec& spec, std::string what) const;
  std::string evaluate(const std::string& key, const Spec& spec) const;
  Error error_at(Index line, const std::string& message) const;
  const Spec& value(const std::string& key) const;

  const Spec* spec_;
  std::string what_;
  Origin origin_;
  std::shared_ptr<const Values> values_ = std::make_shared<Values>();
};

}  // namespace pragmanet
