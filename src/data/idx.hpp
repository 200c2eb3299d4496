// A data set of four IDX files: images and labels, for training and for testing.
#pragma once

#include <string>

#include "data/data_set.hpp"

namespace pragmanet {

bool has_idx_files(const Path& folder);

DataSet load_idx(const Path& folder, DataRequest request);

/// For messages. `split` is "train" or "t10k", and `content` is "images" or "labels".
std::string idx_names_tried(const std::string& split, const std::string& content);

}  // namespace pragmanet
