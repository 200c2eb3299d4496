// A text file that gives pictures their classes.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace pragmanet {

/// The pictures of each class, by its name.
using ClassTree = std::map<std::string, std::vector<Path>>;

/// What all of a data set's lists have in common.
struct ListStyle {
  bool several = false;  ///< A picture may have any number of classes, and lies under their `tag_set`.
  bool marked =
      false;  ///< Marks part the names in a cell, and spaces don't. The first list to have one sets it.
};

/// One name for some classes, and back.
std::string tag_set(const std::set<std::string>& names);
std::vector<std::string> tags_in(const std::string& set);

/// Whether one of the file's first lines has the name of one of the pictures.
bool names_any_of(const Path& list, const std::vector<Path>& pictures);

/// `heading` is that of the classes' column. If it is empty, the list decides, and it is filled in. Throws
/// Unlabelled if there is no such column.
ClassTree read_label_list(const Path& list, bool shared, ListStyle& style, const std::vector<Path>& pictures,
                          std::string& heading);

}  // namespace pragmanet
