// JSON from files that may be damaged, and JSON of text that may not be UTF-8.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "core/error.hpp"
#include "core/spec/bounds.hpp"

namespace pragmanet {

/// On one line, with any byte that isn't UTF-8 replaced.
template <class Json>
std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Likewise, but a string is given without its quotes.
template <class Json>
std::string plain_text(const Json& value) {
  return value.is_string() ? value.template get<std::string>() : json_text(value);
}

/// Copying and printing recurse, so a first pass, which keeps nothing, refuses deep nesting.
template <class Json = nlohmann::json>
Json parse_json(std::string_view text) {
  std::ignore = Json::parse(text, [](int depth, auto, auto&) {
    if (depth > limits::kNesting) throw Error("its JSON nests deeper than the limit of {}", limits::kNesting);
    return false;
  });
  return Json::parse(text);
}

/// The library's own conversions would cut 1e300 or -1 to fit.
template <class T>
T json_number(const nlohmann::json& value, const Bounds<T>& bounds) {
  const std::optional<T> number = bounds.parse(json_text(value));
  if (!number) throw Error("{:.40} should be {}", json_text(value), bounds.expected);
  return *number;
}

}  // namespace pragmanet
