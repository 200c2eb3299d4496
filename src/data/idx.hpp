// A data set of four IDX files: images and labels, for training and for testing.
#pragma once

#include <string>

#include "data/data_set.hpp"

namespace pragmanet {

bool has_idx_files(const Path& folder);

DataSet load_idx(const Path& folder, const DataRequest& request);

/// So many images of one split, or DataRequest::kAll. Names the classes of `data` if it has none yet, and
/// `data` itself if it is a well-known set.
Samples load_idx_pair(const Path& images, const Path& labels, Index count, DataRequest request,
                      DataSet& data);

Shape idx_image_shape(const Path& images);

/// For messages. `split` is "train" or "t10k", and `content` is "images" or "labels".
std::string idx_names_tried(const std::string& split, const std::string& content);

}  // namespace pragmanet
