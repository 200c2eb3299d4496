#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/spec/bounds.hpp"

namespace pragmanet::lbann {

/// A field of a prototext file, with a value or with fields of its own. As in protobuf, one that is absent is
/// 0, false or empty; it has the line of the message that lacks it.
struct Field {
  std::string file;
  Index line = 1;
  std::string name;
  std::string text;           ///< A value. It is empty if that is 0 or false.
  std::vector<Field> fields;  ///< In the file's order.

  bool has(const std::string& key) const;
  Field operator[](const std::string& key) const;
  std::vector<Field> all(const std::string& key) const;

  /// The one field that is not among the `others`, of a message that chooses a `kind` of thing by it.
  Field choice(const std::string& kind, const std::set<std::string>& others = {}) const;

  bool is_set() const { return !text.empty(); }

  /// The value, cut at white space.
  std::vector<std::string> words() const;

  template <class T>
  T number(const Bounds<T>& bounds) const {
    const std::string digits = is_set() ? text : "0";
    const std::optional<T> value = bounds.parse(digits);
    if (!value) throw error("'{}' must be {}, not {}", name, bounds.expected, digits);
    return *value;
  }

  template <class... Args>
  Error error(fmt::format_string<Args...> format, Args&&... args) const {
    return Error("{}:{}: {}", file, line, fmt::format(format, std::forward<Args>(args)...));
  }

  /// For a value that is none of the `supported`.
  Error unsupported(const std::vector<std::string>& supported) const;
};

/// Notices that wait until all has been accepted. Each is given once.
using Remarks = std::set<std::string>;

/// The whole file, through protobuf's text parser. A field that the schema lacks is refused by name.
Field read_prototext(const Path& path);

}  // namespace pragmanet::lbann
