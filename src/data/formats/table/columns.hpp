#pragma once

#include "data/data_set.hpp"
#include "data/formats/table/rows.hpp"

namespace pragmanet {

/// What a table's first rows tell: its separator, where its data begins, and what each column is for.
struct Columns {
  /// Throws where they could be read in more than one way.
  Columns(const Path& path, const DataRequest& request);
  Columns(const Path& path, const TableLayout& layout);

  /// A column for a message: "column 3 ('age')".
  std::string describe(Index column) const;

  Headings headings() const;

  char separator = ',';
  Index first_line = 1;
  Index width = 0;
  std::vector<std::string> names;  ///< Empty if there is no header.
  std::vector<Index> inputs, truths;

 private:
  void find_header(const Path& path);
};

/// Fills in which columns are inputs and which are answers: by the options, by the headings that the model
/// was trained on, or by the usual names. Throws rather than guess.
void assign_roles(Columns& columns, const Path& path, const DataRequest& request);

}  // namespace pragmanet
