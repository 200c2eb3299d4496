#include "io/yaml_section.hpp"

#include <algorithm>
#include <set>

namespace pragmanet {

Section::Section(const YAML::Node& node, std::string file, std::string what)
    : node_(node), file_(std::move(file)), what_(std::move(what)) {
  if (!node_.IsMap()) throw error(what_ + " must consist of 'key: value' pairs");
}

void Section::allow(const std::vector<std::string>& keys) const {
  const std::set<std::string> allowed(keys.begin(), keys.end());
  std::set<std::string> seen;
  for (const auto& entry : node_) {
    const std::string& key = entry.first.Scalar();
    if (!allowed.contains(key)) throw error_at(entry.first, unknown("key", key, keys));
    if (!seen.insert(key).second) throw error_at(entry.first, fmt::format("'{}' is given twice", key));
  }
}

YAML::Node Section::value(const std::string& key) const {
  if (!has(key)) throw error(fmt::format("{} needs the key '{}'", what_, key));
  return node_[key];
}

Section Section::with(Values values, const std::string& place) const {
  Section copy = *this;
  copy.values_ = std::make_shared<Values>(std::move(values));
  copy.place_ = place;
  return copy;
}

Section Section::inner(const YAML::Node& node, std::string what) const {
  Section section(node, file_, std::move(what));
  section.values_ = values_;
  section.place_ = place_;
  return section;
}

std::vector<std::string> Section::keys() const {
  std::vector<std::string> all;
  for (const auto& entry : node_) all.push_back(entry.first.Scalar());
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
std::string Section::evaluate(const std::string& key, const YAML::Node& node) const {
  if (!node.IsScalar()) throw error_at(key, fmt::format("'{}' needs a single value", key));
  std::string formula = node.Scalar();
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
  if (!value(key).IsSequence() || value(key).size() == 0) return {text(key)};
  std::vector<std::string> all;
  for (const YAML::Node& item : value(key)) all.push_back(evaluate(key, item));
  return all;
}

Section Section::section(const std::string& key) const { return inner(value(key), "'" + key + "'"); }

std::vector<Section> Section::list(const std::string& key, const std::string& what) const {
  const YAML::Node items = value(key);
  if (!items.IsSequence() || items.size() == 0) {
    throw error_at(key, fmt::format("'{}' must be a list, with a dash before each item", key));
  }
  std::vector<Section> sections;
  for (const YAML::Node& item : items) sections.push_back(inner(item, what));
  return sections;
}

Error Section::error_at(const std::string& key, const std::string& message) const {
  for (const auto& entry : node_) {
    if (entry.first.Scalar() == key) return error_at(entry.first, message);
  }
  return error(message);
}

Error Section::error_at(const YAML::Node& node, const std::string& message) const {
  if (file_.empty()) return Error("{}", message);
  return Error("{}:{}: {}{}", file_, std::max(node.Mark().line, 0) + 1,
               place_.empty() ? "" : "in " + place_ + ", ", message);
}

std::string Section::unknown(const std::string& kind, const std::string& word,
                             const std::vector<std::string>& known) {
  return fmt::format("unknown {} '{}'; did you mean '{}'? The choices are: {}", kind, word,
                     nearest(word, known), listed(known));
}

}  // namespace pragmanet
