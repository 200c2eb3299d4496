// A text file that gives pictures their classes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace pragmanet {

/// The pictures of each class, by its name.
using ClassTree = std::map<std::string, std::vector<Path>>;

/// Whether one of the file's first lines has the name of one of the pictures.
bool names_any_of(const Path& list, const std::vector<Path>& pictures);

/// `heading` is that of the classes' column. If it is empty, the list decides, and it is filled in. Throws
/// Unlabelled if there is no such column.
ClassTree read_label_list(const Path& list, bool shared, const std::vector<Path>& pictures,
                          std::string& heading);

}  // namespace pragmanet
