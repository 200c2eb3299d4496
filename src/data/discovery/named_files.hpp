// A data set whose files are named one by one, with how to read them, so that nothing is recognised.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "core/shape.hpp"

namespace pragmanet {

struct DataRequest;
struct DataSet;

/// Columns count from 0, skipped ones included. A negative one is the last.
struct TableLayout {
  char separator = ',';
  Index skipped_rows = 0, skipped_columns = 0;
  bool has_header = false;     ///< After the skipped rows.
  std::optional<Index> truth;  ///< The label or the target.
  std::vector<Index> unused;
};

struct NamedSplit {
  Path samples;  ///< A table if there is a layout, and otherwise IDX images,
  Path labels;   ///< with these labels.
  std::optional<TableLayout> table;

  double share = 1;        ///< Of the samples that are used,
  Index most = 0;          ///< but no more than this, unless it is 0.
  bool at_random = false;  ///< Whether the seed chooses them. Otherwise they are the first.
};

struct NamedFiles {
  NamedSplit train;
  std::optional<NamedSplit> test;  ///< By default a tenth of the training samples.
};

/// Reads only the start of the file.
Shape sample_shape(const NamedSplit& split);

DataSet load_named(const NamedFiles& files, DataRequest request);

/// For a data set's name: "." if the path has no folder.
std::string folder_of(const Path& file);

}  // namespace pragmanet
