#include "core/text.hpp"

#include <fmt/format.h>

#include <iconv.h>
#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <numeric>
#include <utility>

namespace pragmanet {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

void print_notice(const std::string& line) { fmt::print(stderr, "notice: {}\n", line); }

std::atomic<void (*)(const std::string&)> take_notice = print_notice;

}  // namespace

void notice(std::string_view message) { take_notice.load()(printable(message)); }

void divert_notices(void (*take)(const std::string&)) { take_notice = take; }

std::string printable(std::string_view text) {
  std::string result;
  for (const unsigned char letter : text) {
    if (std::iscntrl(letter)) {
      result += fmt::format("\\x{:02x}", letter);
    } else {
      result += static_cast<char>(letter);
    }
  }
  return result;
}

bool is_plain_name(std::string_view text) {
  const auto fits = [](unsigned char letter) {
    return std::isalnum(letter) || letter == '_' || letter == '.' || letter == '-';
  };
  return !text.empty() && text.size() <= 100 && text[0] != '-' && std::ranges::all_of(text, fits);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces(1);
  for (const char letter : text) {
    if (letter == separator) {
      pieces.emplace_back();
    } else {
      pieces.back() += letter;
    }
  }
  return pieces;
}

std::string_view without_bom(std::string_view text) {
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text = without_bom(text);
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string csv_cell(std::string_view text) {
  std::string cell = text.find_first_of("=+-@'\t\r") == 0 ? "'" : "";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return text.find_first_of("\",;\t\r\n") == std::string_view::npos ? cell : '"' + cell + '"';
}

std::string tsv_cell(std::string_view text) {
  const bool starts_formula = trimmed(text).find_first_of("=+-@'\"") == 0 && !parse_number<Index>(text);
  std::string cell = starts_formula ? "'" : "";
  for (const char letter : text) cell.append(letter == '\\' ? 2 : 1, letter);
  return printable(cell);
}

std::string to_string(const Shape& shape) {
  const std::string depth = shape.depth > 1 ? fmt::format("{} x ", shape.depth) : "";
  return fmt::format("{} x {}{} x {}", shape.channels, depth, shape.height, shape.width);
}

std::string byte_size(double bytes) {
  constexpr std::array kUnits{"B", "kB", "MB", "GB", "TB", "PB"};
  std::size_t unit = 0;
  for (; bytes >= 1000 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string counted(Index count, std::string_view noun) {
  const bool hisses = noun.ends_with("s") || noun.ends_with("tch");
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : hisses ? "es" : "s");
}

std::string listed(const std::vector<std::string>& words) {
  constexpr std::size_t kShown = 12;
  std::string result;
  for (std::size_t i = 0; i < std::min(words.size(), kShown); ++i) result += (i ? ", " : "") + words[i];
  return words.size() > kShown ? fmt::format("{} and {} more", result, words.size() - kShown) : result;
}

std::string nearest(std::string_view word, const std::vector<std::string>& choices) {
  const std::string plain = lower_case(std::string(word.substr(0, 100)));
  return *std::ranges::min_element(
      choices, {}, [&](const std::string& choice) { return edit_distance(plain, choice.substr(0, 100)); });
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

bool is_utf8(const std::string& text) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-32", "UTF-8"), iconv_close);
  std::string from = text, to(4 * text.size() + 4, '\0');
  char *in = from.data(), *out = to.data();
  std::size_t left = from.size(), room = to.size();
  return iconv(converter.get(), &in, &left, &out, &room) == 0;
}

}  // namespace pragmanet
