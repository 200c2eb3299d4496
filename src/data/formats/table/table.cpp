// A split as tables, with a sample in each row.
#include <algorithm>
#include <cmath>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/discovery/packed.hpp"
#include "data/formats/table/columns.hpp"

namespace pragmanet {
namespace {

std::optional<double> with_decimal_comma(std::string cell) {
  std::ranges::replace(cell, ',', '.');
  return parse_number<double>(cell);
}

double number_in(const Row& row, Index column, const Columns& columns, const Path& path,
                 Index vocabulary = 0) {
  const auto place = [&] {
    return fmt::format("{}:{}: {}", path.string(), row.line, columns.describe(column));
  };
  const std::string& cell = row.cells.at(column);
  std::optional<double> value = parse_number<double>(cell);
  if (!value) value = with_decimal_comma(cell);
  if (cell.empty()) throw Error("{} is empty", place());
  if (!value) throw Error("{} has '{}', which is not a number", place(), cell);
  require_fit_value(*value, vocabulary, std::cref(place));
  return *value;
}

/// A comma in a number is a decimal mark only if the file gives no reason to think that it groups thousands.
class DecimalMarks {
 public:
  explicit DecimalMarks(char separator) : comma_is_plain_(separator == ';') {}

  void see(const std::string& number, Index line) {
    const std::size_t mark = number.find_first_of(".,");
    if (mark == std::string::npos) return;
    std::string& example = number[mark] == ',' ? comma_ : point_;
    if (example.empty()) example = fmt::format("'{}' in line {}", number, line);
    const std::size_t first = number.find_first_not_of("+-");
    const bool may_group =
        number.size() == mark + 4 && mark > first && mark <= first + 3 && number[first] != '0';
    comma_is_plain_ |= number[mark] == ',' && !may_group;
  }

  void require_one_meaning(const Path& path) const {
    if (comma_.empty() || (point_.empty() && comma_is_plain_)) return;
    throw Error("{} has {}{}, so a mark may group thousands; write a decimal point, and no other mark",
                path.string(), comma_, point_.empty() ? "" : " and " + point_);
  }

 private:
  bool comma_is_plain_;
  std::string comma_, point_;
};

void require_width(const Row& row, const Columns& columns, const Path& path) {
  const bool spills = std::ssize(row.cells) > columns.width &&
                      std::any_of(row.cells.begin() + columns.width, row.cells.end(),
                                  [](const std::string& cell) { return !cell.empty(); });
  if (spills || std::ssize(row.cells) < columns.width) {
    throw Error("{}:{}: this row has {}, but the table has {}", path.string(), row.line,
                counted(std::ssize(row.cells), "cell"), counted(columns.width, "column"));
  }
}

}  // namespace

Index table_inputs(const Path& path, const TableLayout& layout) {
  return std::ssize(Columns(path, layout).inputs);
}

Split read_table(const std::vector<Path>& files, const DataRequest& request) {
  const auto layouts = std::make_shared<std::map<Path, Columns>>();
  DataRequest next = request;  // Later files are matched with the first.
  for (const Path& path : files) {
    const auto added =
        layouts->emplace(path, request.table ? Columns(path, *request.table) : Columns(path, next));
    if (next.headings.inputs.empty()) next.headings = added.first->second.headings();
  }
  const Columns& first = layouts->at(files.front());
  const Shape shape = fit_shape({std::ssize(first.inputs)}, request, files.front().string());
  const Index target_size = has_targets(request.task) ? std::ssize(first.truths) : 0;
  bool pixels =
      shape.height > 1 && request.vocabulary == 0;  // Such images are kept as bytes, if all values are.

  Records records;
  for (const Path& path : files) {
    const Columns& columns = layouts->at(path);
    if (columns.inputs.size() != first.inputs.size() || columns.truths.size() != first.truths.size()) {
      throw Error("{} and {} have different columns", files.front().string(), path.string());
    }
    InputFile file(path);
    records.begin_file(file);
    RowReader reader(file, columns.separator);
    DecimalMarks marks(columns.separator);
    for (Row row; reader.next(row);) {
      if (row.line < columns.first_line) continue;
      require_width(row, columns, path);
      records.add(row.position);
      for (const Index column : columns.inputs) {
        const double value = number_in(row, column, columns, path, request.vocabulary);
        marks.see(row.cells[column], row.line);
        pixels = pixels && value >= 0 && value <= 255 && value == std::floor(value);
      }
      for (Index i = 0; i < target_size; ++i) {
        number_in(row, columns.truths[i], columns, path);
        marks.see(row.cells[columns.truths[i]], row.line);
      }
      if (request.task != Task::classification) continue;
      const std::string& label = row.cells[columns.truths.front()];
      if (label.empty()) throw Error("{}:{}: the label is empty", path.string(), row.line);
      const bool whole_with_comma = label.ends_with(",0") && with_decimal_comma(label);
      records.label(whole_with_comma ? label.substr(0, label.size() - 2) : label);
    }
    marks.require_one_meaning(path);
  }
  const Element element = pixels ? Element::uint8 : Element::float32;
  const auto decode = [=](InputFile& file, Index, std::uint8_t* values, float* targets) {
    const Columns& columns = layouts->at(file.path());
    Row row;
    if (!RowReader(file, columns.separator).next(row))
      throw Error("{} has changed since the run began", file.path().string());
    require_width(row, columns, file.path());
    for (Index i = 0; i < std::ssize(columns.inputs); ++i)
      store_value(number_in(row, columns.inputs[i], columns, file.path()), element, i, values);
    for (Index i = 0; i < target_size; ++i)
      targets[i] = static_cast<float>(number_in(row, columns.truths[i], columns, file.path()));
  };
  return {records.samples(shape, element, target_size, decode), records.label_names(), {}, first.headings()};
}

}  // namespace pragmanet
