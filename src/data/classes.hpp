// Which class an image belongs to, and which images of each class are taken.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace pragmanet {

/// By value if every name is a whole number, and otherwise byte by byte.
void sort_class_names(std::vector<std::string>& names);

/// `count` names that count up from `first`.
std::vector<std::string> numbered_classes(Index count, Index first = 0);

/// The position of `name`. Where no class is named by a number, a number is a position counted from `first`.
std::optional<std::int32_t> find_class(const std::vector<std::string>& names, const std::string& name,
                                       Index first);

/// The positions, in order, of `count` images (or DataRequest::kAll): the first of each class, in proportion.
/// Every class is there if there is room for one of each.
std::vector<Index> choose_subset(const std::vector<std::int32_t>& labels, Index count, const Path& source);

}  // namespace pragmanet
