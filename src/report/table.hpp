#pragma once

#include <string>
#include <vector>

namespace pragmanet {

/// Text in aligned columns: the first `left_columns` to the left, and the rest, numbers, to the right.
class Table {
 public:
  using Row = std::vector<std::string>;

  Table(Row heading, std::size_t left_columns) : left_columns_(left_columns) { add(std::move(heading)); }

  void add(Row row);
  void print() const;

 private:
  std::size_t left_columns_;
  std::vector<Row> rows_;
};

}  // namespace pragmanet
