#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace pragmanet {

/// The list that goes with a flat folder of test pictures, as ImageNet's has one: a text file beside or in
/// the folder, with "val" or "test" in its name.
std::optional<Path> find_label_list(const Path& folder);

/// The pictures of each class. A line is a picture's name and then its class, or a header.
std::map<std::string, std::vector<Path>> read_label_list(const Path& list, const std::vector<Path>& pictures);

}  // namespace pragmanet
