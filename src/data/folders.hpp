// A data set of pictures, with a folder for each class.
#pragma once

#include "data/data_set.hpp"

namespace pragmanet {

/// Whether `root` has train/, test/ or val/.
bool has_split_folders(const Path& root);

/// Whether they hold pictures.
bool has_split_pictures(const Path& root);

/// Whether the folders in `root` hold pictures, and so are classes themselves.
bool has_class_folders(const Path& root);

/// With no test folder, a tenth of each class is held out. If only test images are wanted, a root of
/// classes is taken whole.
DataSet load_folders(const Path& root, const DataRequest& request);

}  // namespace pragmanet
