#include "data/classes.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/data_set.hpp"
#include "data/unicode/composed.hpp"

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

ClassFinder::ClassFinder(const std::vector<std::string>& names, std::optional<Index> first)
    : named_(std::ranges::none_of(names, is_number)), first_(first) {
  for (std::int32_t i = 0; i < std::ssize(names); ++i) positions_.emplace(composed(names[i]), i);
}

std::optional<std::int32_t> ClassFinder::operator()(const std::string& name) const {
  if (const auto found = positions_.find(composed(name)); found != positions_.end()) return found->second;
  const std::optional<Index> number = parse_number<Index>(name);
  if (!named_ || !first_ || !number || *number < *first_ || *number >= *first_ + std::ssize(positions_))
    return std::nullopt;
  return *number - *first_;
}

std::string ClassFinder::advice(const std::string& name) const {
  if (!named_ || first_ || !is_number(name)) return "";
  return "; if the numbers count these classes in this order, give the first one's with --label-offset";
}

void point_out_odd_classes(const std::vector<std::string>& names, const std::vector<std::int32_t>& labels,
                           const Path& source) {
  std::vector<Index> sizes(names.size());
  for (const std::int32_t label : labels) ++sizes[label];
  std::map<std::string, std::string> spellings;
  std::vector<std::string> alike, lone;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto [first, is_new] = spellings.emplace(lower_case(names[i]), names[i]);
    if (!is_new) alike.push_back(fmt::format("'{}' and '{}'", first->second, names[i]));
    if (sizes[i] == 1) lone.push_back(fmt::format("'{}'", names[i]));
  }
  if (!alike.empty())
    notice(fmt::format("{} has classes that differ only in their letters' case: {}", source.string(),
                       listed(alike)));
  if (!lone.empty() && labels.size() > 3 * names.size())
    notice(fmt::format("{} has classes of one sample, which may be slips or totals: {}", source.string(),
                       listed(lone)));
}

std::vector<Index> choose_subset(const std::vector<std::int32_t>& labels, Index count, const Path& source) {
  const Index total = std::ssize(labels);
  if (count > total) {
    throw Error("{} samples were asked for, but {} holds only {}", count, source.string(), total);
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
