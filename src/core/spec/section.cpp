#include "core/spec/section.hpp"

#include <algorithm>
#include <set>

namespace pragmanet {

Section::Section(const Spec& spec, std::string what, const Origin& parent)
    : spec_(&spec), what_(std::move(what)), origin_(spec.origin.file ? spec.origin : parent) {
  if (origin_.within.empty()) origin_.within = parent.within;
  if (spec.kind != Spec::Kind::keys) throw error(what_ + " must consist of 'key: value' pairs");
}

void Section::allow(const std::vector<std::string>& keys) const {
  const std::set<std::string> allowed(keys.begin(), keys.end());
  std::set<std::string> seen;
  for (const auto& [key, value, line] : spec_->entries) {
    if (!allowed.contains(key)) throw error_at(line, unknown("key", key, keys));
    if (!seen.insert(key).second) throw error_at(line, fmt::format("'{}' is given twice", key));
  }
}

const Spec& Section::value(const std::string& key) const {
  if (const Spec* found = spec_->find(key)) return *found;
  throw error(fmt::format("{} needs the key '{}'", what_, key));
}

Section Section::with(Values values, const std::string& place) const {
  Section copy = *this;
  copy.values_ = std::make_shared<Values>(std::move(values));
  copy.origin_.within = place;
  return copy;
}

Section Section::inner(const Spec& spec, std::string what) const {
  Section section(spec, std::move(what), origin_);
  section.values_ = values_;
  return section;
}

std::vector<std::string> Section::keys() const {
  std::vector<std::string> all(spec_->entries.size());
  std::ranges::transform(spec_->entries, all.begin(), &Spec::Entry::key);
  allow(all);
  return all;
}

void Section::suggest(const std::string& key) const {
  const std::vector<std::string> given = keys();
  for (const std::string& other : given) {
    if (std::ranges::is_permutation(lower_case(other), key))
      throw error_at(other, unknown("key", other, {key}));
  }
  throw error(fmt::format("{} needs the key '{}'", what_, key));
}

/// `$name`, or whole numbers and such names with * and / between them, taken from the left. Division rounds
/// up.
std::string Section::evaluate(const std::string& key, const Spec& spec) const {
  if (spec.kind != Spec::Kind::value) throw error_at(key, fmt::format("'{}' needs a single value", key));
  std::string formula = spec.text;
  if (key == "name" || key == "from" || key == "tensors" || formula.find('$') == std::string::npos)
    return formula;
  std::erase(formula, ' ');
  Index result = 1;
  for (std::size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = formula.find_first_of("*/", start);
    std::string term = formula.substr(start, end - start);
    if (term.starts_with('$')) {
      if (!values().contains(term.substr(1))) {
        std::vector<std::string> names;
        for (const auto& entry : values()) names.push_back('$' + entry.first);
        throw error_at(key, names.empty() ? term + " is not declared under 'parameters'"
                                          : unknown("parameter", term, names));
      }
      term = values().at(term.substr(1));
    }
    if (start == 0 && end == std::string::npos) return term;
    const Index number = parse(key, term, Bounds<Index>{1, 1 << 30, "made of whole numbers from 1 to 2^30"});
    result = std::min(start > 0 && formula[start - 1] == '/' ? ceil_div(result, number) : result * number,
                      Index{1} << 32);
  }
  return std::to_string(result);
}

std::string Section::text(const std::string& key) const { return evaluate(key, value(key)); }

std::vector<std::string> Section::texts(const std::string& key) const {
  if (value(key).items.empty()) return {text(key)};
  std::vector<std::string> all;
  for (const Spec& item : value(key).items) all.push_back(evaluate(key, item));
  return all;
}

Section Section::section(const std::string& key) const { return inner(value(key), "'" + key + "'"); }

std::vector<Section> Section::list(const std::string& key, const std::string& what) const {
  const std::vector<Spec>& items = value(key).items;
  if (items.empty()) {
    throw error_at(key, fmt::format("'{}' must be a list, with a dash before each item", key));
  }
  std::vector<Section> sections;
  sections.reserve(items.size());
  for (const Spec& item : items) sections.push_back(inner(item, what));
  return sections;
}

Error Section::error_at(const std::string& key, const std::string& message) const {
  const auto entry = std::ranges::find(spec_->entries, key, &Spec::Entry::key);
  return error_at(entry == spec_->entries.end() ? 0 : entry->line, message);
}

Error Section::error_at(Index line, const std::string& message) const {
  if (!origin_.file) return Error("{}", message);
  if (line == 0) line = origin_.line;
  return Error("{}{}: {}{}", *origin_.file, line > 0 ? fmt::format(":{}", line) : "",
               origin_.within.empty() ? "" : "in " + origin_.within + ", ", message);
}

std::string Section::unknown(const std::string& kind, const std::string& word,
                             const std::vector<std::string>& known) {
  return fmt::format("unknown {} '{}'; did you mean '{}'? The choices are: {}", kind, word,
                     nearest(word, known), listed(known));
}

}  // namespace pragmanet
