#include "data/formats/table/columns.hpp"

#include <algorithm>
#include <span>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/discovery/split_names.hpp"

namespace pragmanet {
namespace {

constexpr std::size_t kRowsToLookAt = 40;

bool looks_like_a_number(std::string cell) {
  std::ranges::replace(cell, ',', '.');
  return parse_number<double>(cell).has_value();
}

Index numbers_in(const Row& row) { return std::ranges::count_if(row.cells, looks_like_a_number); }

Index filled_width(const Row& row) {
  return row.cells.rend() - std::find_if(row.cells.rbegin(), row.cells.rend(),
                                         [](const std::string& cell) { return !cell.empty(); });
}

std::vector<Row> first_rows(const Path& path, char separator) {
  InputFile file(path);
  RowReader reader(file, separator);
  std::vector<Row> rows;
  for (Row row; rows.size() < kRowsToLookAt && reader.next(row);) rows.push_back(row);
  return rows;
}

/// The one that leaves the fewest cells that aren't numbers, of those that leave any that are.
char find_separator(const Path& path) {
  char best = ',';
  double best_share = 0;
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    std::vector<Row> rows;
    try {
      rows = first_rows(path, separator);
    } catch (const UnclosedQuote&) {
      continue;  // The right separator will report it.
    }
    double numbers = 0, cells = 0;
    for (const Row& row : rows) {
      numbers += filled_width(row) > 1 ? numbers_in(row) : 0;
      cells += filled_width(row);
    }
    if (cells > 0 && numbers / cells > best_share) best = separator, best_share = numbers / cells;
  }
  return best;
}

/// pandas names columns 0, 1, 2 and so on, perhaps beside an index and a label.
bool counts_from_zero(const Row& row) {
  Index next = 0;
  for (const std::string& cell : row.cells) {
    if (looks_like_a_number(cell) && cell != std::to_string(next++)) return false;
  }
  return next > 2;
}

/// A row under the header may be units or a sample with gaps, so it can be neither read nor passed over.
void require_header_last(const Path& path, std::span<const Row> above_data, Index width) {
  const auto is_header = [&](const Row& row) {
    return filled_width(row) >= width && std::ranges::any_of(row.cells, [](const std::string& cell) {
             return std::ranges::count(kAnswerNames, lower_case(cell)) > 0;
           });
  };
  const auto header = std::ranges::find_if(above_data, is_header);
  if (header != above_data.end() && !is_header(above_data.back())) {
    throw Error("{}:{}: this row lies under the header, but is no row of numbers; remove it", path.string(),
                header[1].line);
  }
}

}  // namespace

Columns::Columns(const Path& path, const DataRequest& request) : separator(find_separator(path)) {
  find_header(path);
  assign_roles(*this, path, request);
}

void Columns::find_header(const Path& path) {
  const std::vector<Row> rows = first_rows(path, separator);
  // Data is mostly numbers. A title starts with text, and has few.
  auto data = std::ranges::find_if(rows, [&](const Row& row) {
    return numbers_in(row) > 0 &&
           (numbers_in(row) == filled_width(row) || 2 * numbers_in(row) >= filled_width(rows.back()));
  });
  if (data == rows.end())
    throw Error("{} has no row of numbers{}", path.string(),
                rows.size() == kRowsToLookAt ? " among its first 40" : "");
  require_header_last(path, {rows.begin(), data}, filled_width(*data));
  const bool named = data != rows.begin() && filled_width(data[-1]) >= filled_width(*data);
  if (!named && counts_from_zero(*data) && data + 1 != rows.end()) {
    notice(fmt::format("{}:{} counts from 0, and so is taken for the header", path.string(), data->line));
    ++data;
  }
  first_line = data->line;
  width = filled_width(*data);
  if (data != rows.begin() && filled_width(data[-1]) >= width)
    names = data[-1].cells, width = filled_width(data[-1]);
}

Columns::Columns(const Path& path, const TableLayout& layout) : separator(layout.separator) {
  InputFile file(path);
  RowReader reader(file, separator);
  Row row;
  do {
    if (!reader.next(row)) throw Error("{} holds no samples", path.string());
  } while (row.line <= layout.skipped_rows);
  first_line = row.line + (layout.has_header ? 1 : 0);
  width = filled_width(row);
  if (layout.has_header) names = row.cells;

  const auto found = [&] {
    return fmt::format("{}:{} has {} when it is cut at '{}'", path.string(), row.line,
                       counted(width, "column"), std::string(1, separator));
  };
  const auto place_of = [&](Index column) {
    if (column >= width) throw Error("{}, and so no column {} (counted from 0)", found(), column);
    return column < 0 ? width - 1 : column;
  };
  if (layout.truth) truths.push_back(place_of(*layout.truth));
  std::vector<Index> others = truths;
  for (const Index column : layout.unused) others.push_back(place_of(column));
  for (Index column = layout.skipped_columns; column < width; ++column) {
    if (std::ranges::count(others, column) == 0) inputs.push_back(column);
  }
  if (inputs.empty()) throw Error("{}, which leaves none for the input", found());
}

Headings Columns::headings() const {
  Headings all;
  if (names.empty()) return all;
  for (const Index column : inputs) all.inputs.push_back(names[column]);
  for (const Index column : truths) all.answers.push_back(names[column]);
  return all;
}

std::string Columns::describe(Index column) const {
  return fmt::format("column {}{}", column + 1, names.empty() ? "" : " ('" + names[column] + "')");
}

}  // namespace pragmanet
