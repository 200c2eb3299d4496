// Data sets whose files pack many samples: which format they have, and which files belong to which split.
#pragma once

#include <optional>

#include "data/discovery/split_names.hpp"
#include "data/formats/records.hpp"

namespace pragmanet {

/// Nothing if `root`, a file or a folder, has none of these formats.
std::optional<DataSet> load_packed(const Path& root, const DataRequest& request);

// Each reads the files of one split.
Split read_cifar(const std::vector<Path>& files, const DataRequest& request);
Split read_npy(const std::vector<Path>& files, const DataRequest& request);
Split read_table(const std::vector<Path>& files, const DataRequest& request);
Split read_tfrecords(const std::vector<Path>& files, const DataRequest& request);
Split read_tokens(const std::vector<Path>& files, const DataRequest& request);

/// Its samples, labelled with the classes of `data`. The first split to come names those.
Samples with_classes(Split split, const DataRequest& request, DataSet& data);

/// How many of a table's columns are inputs.
Index table_inputs(const Path& path, const TableLayout& layout);

}  // namespace pragmanet
