// Data for segmentation: a class for each pixel, which is kept as the samples' targets.
#pragma once

#include "data/data_set.hpp"

namespace pragmanet {

/// From images/ and masks/, in the root or in a folder for each split. Nothing if there are none.
std::optional<DataSet> load_masked_pictures(const Path& root, const DataRequest& request);

/// Numbers the classes up to the largest, or as the model has them. Throws at a label that can be none.
void count_mask_classes(DataSet& data, const DataRequest& request);

}  // namespace pragmanet
