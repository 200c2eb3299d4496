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

/// One name for some classes, and back.
std::string tag_set(const std::set<std::string>& names);
std::vector<std::string> tags_in(const std::string& set);

/// Whether one of the file's first lines has the name of one of the pictures.
bool names_any_of(const Path& list, const std::vector<Path>& pictures);

/// `heading` is that of the classes' column. If it is empty, the list decides, and it is filled in. Throws
/// Unlabelled if there is no such column. With `several` classes to a picture, it lies under their `tag_set`.
ClassTree read_label_list(const Path& list, bool shared, bool several, const std::vector<Path>& pictures,
                          std::string& heading);

}  // namespace pragmanet
