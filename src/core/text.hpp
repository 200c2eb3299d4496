// Pieces of messages, and numbers as text.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/shape.hpp"

namespace pragmanet {

/// Tells the user something that is no error, in one line on standard error.
void notice(std::string_view message);

/// Has the lines go elsewhere. Any thread may call `take`.
void divert_notices(void (*take)(const std::string& line));

/// Escapes control characters, so that a user's text can neither break a line nor drive a terminal.
std::string printable(std::string_view text);

/// "32 x 15 x 15", channels first.
std::string to_string(const Shape& shape);

/// "17.2 MB", in powers of 1000.
std::string byte_size(double bytes);

/// "1 image", "2 images".
std::string counted(Index count, std::string_view noun);

/// "a, b, c", cut short after a dozen.
std::string listed(const std::vector<std::string>& words);

/// The choice that the fewest edits turn `word` into.
std::string nearest(std::string_view word, const std::vector<std::string>& choices);

std::string_view without_bom(std::string_view text);

/// Without a byte-order mark, and without white space at either end.
std::string_view trimmed(std::string_view text);

std::string lower_case(std::string text);

/// Up to 100 ASCII letters, digits, dots, underscores and dashes, with no dash first: fit for a path or an
/// option.
bool is_plain_name(std::string_view text);

/// The pieces between the separators, empty ones included.
std::vector<std::string> split(std::string_view text, char separator);

/// A cell that a spreadsheet shows as text: quoted if need be, and behind an apostrophe if it could pass for
/// a formula.
std::string csv_cell(std::string_view text);

/// Likewise between tabs, where nothing is quoted: control characters are escaped, and so backslashes
/// doubled.
std::string tsv_cell(std::string_view text);

/// Whether JSON can hold the text as it is.
bool is_utf8(const std::string& text);

/// The number that is the whole of `text`, in decimal, whatever the locale.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, value);
  return error == std::errc{} && stop == end ? std::optional(value) : std::nullopt;
}

}  // namespace pragmanet
