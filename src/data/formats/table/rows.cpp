#include "data/formats/table/rows.hpp"

#include <csv.h>

#include <algorithm>

#include "core/limits.hpp"
#include "core/text.hpp"

namespace pragmanet {
namespace {

struct Parser {
  explicit Parser(char separator) {
    csv_init(&state, 0);
    csv_set_delim(&state, separator);
  }
  Parser(const Parser&) = delete;
  ~Parser() { csv_free(&state); }

  /// Returns whether that ended the row.
  bool feed(const std::string& line) {
    const auto on_cell = [](void* text, std::size_t length, void* self) {
      Parser& parser = *static_cast<Parser*>(self);
      const std::string_view cell = trimmed({static_cast<const char*>(text), length});
      const bool counts = !cell.empty() || csv_get_delim(&parser.state) != ' ';
      if (counts && std::ssize(parser.cells) <= limits::kExtent) parser.cells.emplace_back(cell);
    };
    const auto on_row = [](int, void* self) { static_cast<Parser*>(self)->ended = true; };
    if (csv_parse(&state, line.data(), line.size(), on_cell, on_row, this) != line.size())
      throw std::bad_alloc();
    return ended;
  }

  csv_parser state{};
  std::vector<std::string> cells;
  bool ended = false;
};

}  // namespace

bool RowReader::next(Row& row) {
  for (std::string line; row.position = file_.position(), file_.read_line(line);) {
    row.line = ++line_;
    if (line.find('\0') != std::string::npos)
      throw Error("{}:{}: this is not UTF-8 text; save the table as CSV in UTF-8", file_.path().string(),
                  line_);
    if (trimmed(line).empty()) continue;
    Parser parser(separator_);
    for (line = without_bom(line); !parser.feed(line + '\n'); ++line_) {
      if (line_ - row.line == limits::kLinesInARow || !file_.read_line(line))
        throw UnclosedQuote("{}:{}: a quote that opens here is never closed", file_.path().string(),
                            row.line);
    }
    row.cells = std::move(parser.cells);
    if (std::ssize(row.cells) > limits::kExtent)
      throw Error("{}:{}: this row has more cells than the limit of {}", file_.path().string(), row.line,
                  limits::kExtent);
    if (std::ranges::count(row.cells, "") < std::ssize(row.cells)) return true;
  }
  return false;
}

}  // namespace pragmanet
