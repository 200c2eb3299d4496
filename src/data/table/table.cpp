// A split as tables, with a sample in each row.
#include <algorithm>
#include <cmath>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/packed.hpp"
#include "data/table/columns.hpp"

namespace pragmanet {
namespace {

double number_in(const Row& row, Index column, const Columns& columns, const Path& path,
                 Index vocabulary = 0) {
  const auto place = [&] {
    return fmt::format("{}:{}: {}", path.string(), row.line, columns.describe(column));
  };
  const std::string& cell = row.cells.at(column);
  const std::optional<double> value = parse_number<double>(cell);
  if (cell.empty()) throw Error("{} is empty", place());
  if (!value)
    throw Error("{} has '{}', which is not a number{}", place(), cell,
                cell.find(',') == std::string::npos ? "" : "; write a decimal point, and no other mark");
  require_fit_value(*value, vocabulary, std::cref(place));
  return *value;
}

void require_width(const Row& row, const Columns& columns, const Path& path) {
  const bool spills = std::ssize(row.cells) > columns.width &&
                      std::any_of(row.cells.begin() + columns.width, row.cells.end(),
                                  [](const std::string& cell) { return !cell.empty(); });
  if (spills || std::ssize(row.cells) < columns.width) {
    throw Error("{}:{}: this row has {}, but the table has {}", path.string(), row.line,
                counted(std::ssize(row.cells), "cell"), counted(columns.width, "column"));
  }
}

std::vector<std::string> input_names(const Columns& columns) {
  std::vector<std::string> names;
  names.reserve(columns.inputs.size());
  for (const Index column : columns.inputs)
    names.push_back(columns.names.empty() ? "" : lower_case(columns.names[column]));
  return names;
}

}  // namespace

Index table_inputs(const Path& path, const TableLayout& layout) {
  return std::ssize(Columns(path, layout).inputs);
}

Split read_table(const std::vector<Path>& files, const DataRequest& request) {
  const auto layouts = std::make_shared<std::map<Path, Columns>>();
  for (const Path& path : files)
    layouts->emplace(path, request.table ? Columns(path, *request.table) : Columns(path, request));
  const Columns& first = layouts->at(files.front());
  const Shape shape = fit_shape({std::ssize(first.inputs)}, request, files.front().string());
  const Index target_size = request.task == Task::regression ? std::ssize(first.truths) : 0;
  bool pixels = shape.height > 1 && request.vocabulary == 0;  // Images whose values are all bytes.

  Records records;
  for (const Path& path : files) {
    const Columns& columns = layouts->at(path);
    if (input_names(columns) != input_names(first) || columns.truths.size() != first.truths.size()) {
      throw Error("{} and {} have different columns", files.front().string(), path.string());
    }
    InputFile file(path);
    records.begin_file(file);
    RowReader reader(file, columns.separator);
    for (Row row; reader.next(row);) {
      if (row.line < columns.first_line) continue;
      require_width(row, columns, path);
      records.add(row.position);
      for (const Index column : columns.inputs) {
        const double value = number_in(row, column, columns, path, request.vocabulary);
        pixels = pixels && value >= 0 && value <= 255 && value == std::floor(value);
      }
      for (Index i = 0; i < target_size; ++i) number_in(row, columns.truths[i], columns, path);
      if (request.task != Task::classification) continue;
      const std::string& label = row.cells[columns.truths.front()];
      if (label.empty()) throw Error("{}:{}: the label is empty", path.string(), row.line);
      records.label(label);
    }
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
  return {
      records.samples(shape, element, target_size, decode), records.label_names(), {}, input_names(first)};
}

}  // namespace pragmanet
