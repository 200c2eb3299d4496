// A model as its author gave it, before any shape is known: read from YAML, or built by an importer.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/index.hpp"

namespace pragmanet {

/// Where a part of a model was written. One without a file lies where its parent does.
struct Origin {
  std::shared_ptr<const std::string> file;
  Index line = 0;      ///< From 1, in a file that has lines.
  std::string within;  ///< The layer or block, where the line alone doesn't tell.
};

template <class Value>
struct Keyed {
  std::string key;
  Value value;
  Index line = 0;  ///< Of the key, if it is known.
};

/// A value, a list, or keys with values. A value stays as it was written, since it may be a formula.
struct Spec {
  enum class Kind : std::uint8_t { empty, value, list, keys };
  using Entry = Keyed<Spec>;

  // NOLINTBEGIN(google-explicit-constructor): so that a Spec is written as the YAML would be.
  Spec() = default;
  Spec(std::string text) : kind(Kind::value), text(std::move(text)) {}
  Spec(const char* text) : Spec(std::string(text)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Spec(T number) : Spec(fmt::format("{}", number)) {}
  template <class T>
  Spec(const std::vector<T>& values) : kind(Kind::list), items(values.begin(), values.end()) {}
  // NOLINTEND(google-explicit-constructor)

  /// Null if it has no such key.
  const Spec* find(const std::string& key) const;

  /// Adds the key if need be.
  Spec& operator[](const std::string& key);

  void push_back(Spec item) {
    kind = Kind::list;
    items.push_back(std::move(item));
  }

  Kind kind = Kind::empty;
  std::string text;
  std::vector<Spec> items;
  std::vector<Entry> entries;
  Origin origin;
};

inline const Spec* Spec::find(const std::string& key) const {
  for (const Entry& entry : entries) {
    if (entry.key == key) return &entry.value;
  }
  return nullptr;
}

inline Spec& Spec::operator[](const std::string& key) {
  kind = Kind::keys;
  for (Entry& entry : entries) {
    if (entry.key == key) return entry.value;
  }
  return entries.emplace_back(Entry{key}).value;
}

/// A layer, so far with only its type.
inline Spec layer_of_type(const std::string& type) {
  Spec keys;
  keys["type"] = type;
  return keys;
}

}  // namespace pragmanet
