// Which class an image belongs to, and which images of each class are taken.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace pragmanet {

/// By value if every name is a whole number, and otherwise byte by byte.
void sort_class_names(std::vector<std::string>& names);

/// `count` names that count up from `first`.
std::vector<std::string> numbered_classes(Index count, Index first = 0);

/// Looks up a class's position, however the letters of its name are composed.
class ClassFinder {
 public:
  /// With `first`, and where no class is named by a number, a number is a position counted from that.
  explicit ClassFinder(const std::vector<std::string>& names, std::optional<Index> first = {});
  std::optional<std::int32_t> operator()(const std::string& name) const;

  /// For the end of an error about a name that wasn't found; empty unless it could be meant as a position.
  std::string advice(const std::string& name) const;

 private:
  std::map<std::string, std::int32_t> positions_;
  bool named_;
  std::optional<Index> first_;
};

/// A slip in one label, or a row of totals, makes a class of its own. That may be meant, and so gets a
/// notice.
void point_out_odd_classes(const std::vector<std::string>& names, const std::vector<std::int32_t>& labels,
                           const Path& source);

/// The positions, in order, of `count` images (or DataRequest::kAll): the first of each class, in proportion.
/// Every class is there if there is room for one of each.
std::vector<Index> choose_subset(const std::vector<std::int32_t>& labels, Index count, const Path& source);

}  // namespace pragmanet
