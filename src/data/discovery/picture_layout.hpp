// Where a data set's pictures lie, and what gives them their classes.
#pragma once

#include <optional>

#include "data/data_set.hpp"
#include "data/discovery/split_names.hpp"

namespace pragmanet {

/// The pictures of one split.
struct PictureSource {
  Path folder;               ///< With a folder in it for each class,
  std::optional<Path> list;  ///< unless this gives the classes.
  bool shared = false;       ///< The list picks its pictures from among those of other splits.
};

struct PictureLayout {
  Path root;
  bool has_splits = true;  ///< Otherwise all counts as `train`.
  BySplit<std::optional<PictureSource>> sources;
};

/// Nothing if `root` has neither folders of pictures nor a list that names some.
std::optional<PictureLayout> find_picture_layout(const Path& root);

/// For a root in which nothing was found: throws if it has a training folder.
void require_no_empty_split(const Path& root);

/// With no test pictures that have classes, a tenth of each class is held out. If only test pictures are
/// wanted, a layout without splits is taken whole.
DataSet load_folders(const PictureLayout& layout, const DataRequest& request);

}  // namespace pragmanet
