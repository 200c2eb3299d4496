#include "data/classes.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/data_set.hpp"

namespace pragmanet {
namespace {

bool is_number(const std::string& name) { return parse_number<Index>(name).has_value(); }

}  // namespace

void sort_class_names(std::vector<std::string>& names) {
  const bool numbers = std::ranges::all_of(names, is_number);
  std::ranges::sort(names, {}, [&](const std::string& name) {
    return std::pair(numbers ? parse_number<Index>(name) : 0, name);
  });
}

std::vector<std::string> numbered_classes(Index count, Index first) {
  std::vector<std::string> names(count);
  for (Index i = 0; i < count; ++i) names[i] = std::to_string(first + i);
  return names;
}

std::optional<std::int32_t> find_class(const std::vector<std::string>& names, const std::string& name,
                                       Index first) {
  if (const auto found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
  const std::optional<Index> number = parse_number<Index>(name);
  if (!number || *number < first || *number - first >= std::ssize(names)) return std::nullopt;
  return std::ranges::any_of(names, is_number) ? std::nullopt : std::optional<std::int32_t>(*number - first);
}

std::vector<Index> choose_subset(const std::vector<std::int32_t>& labels, Index count, const Path& source) {
  const Index total = std::ssize(labels);
  if (count > total) {
    throw Error("{} images were asked for, but {} holds only {}", count, source.string(), total);
  }
  std::vector<Index> chosen(total);
  std::iota(chosen.begin(), chosen.end(), 0);
  if (count == DataRequest::kAll || count == total) return chosen;

  std::map<std::int32_t, Index> class_size;
  std::vector<double> way_through_class(total);
  for (Index i = 0; i < total; ++i) way_through_class[i] = class_size[labels[i]]++;
  for (Index i = 0; i < total; ++i) way_through_class[i] /= class_size[labels[i]];
  std::ranges::sort(chosen, {}, [&](Index i) { return std::pair(way_through_class[i], i); });
  chosen.resize(count);
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace pragmanet
