#pragma once

#include "data/data_set.hpp"
#include "data/table/rows.hpp"

namespace pragmanet {

/// What a table's first rows tell: its separator, where its data begins, and what each column is for.
struct Columns {
  /// Throws where they could be read in more than one way.
  Columns(const Path& path, const DataRequest& request);
  Columns(const Path& path, const TableLayout& layout);

  /// A column for a message: "column 3 ('age')".
  std::string describe(Index column) const;

  char separator = ',';
  Index first_line = 1;
  Index width = 0;
  std::vector<std::string> names;  ///< Empty if there is no header.
  std::vector<Index> inputs, truths;
};

}  // namespace pragmanet
