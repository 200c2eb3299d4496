#include "io/yaml_section.hpp"

#include <algorithm>
#include <set>

namespace pragmanet {

Section::Section(const YAML::Node& node, std::string file, std::string what)
    : node_(node), file_(std::move(file)), what_(std::move(what)) {
  if (!node_.IsMap()) throw error(what_ + " must consist of 'key: value' pairs");
}

void Section::allow(const std::vector<std::string>& keys) const {
  std::set<std::string> seen;
  for (const auto& entry : node_) {
    const std::string& key = entry.first.Scalar();
    if (std::ranges::count(keys, key) == 0) throw error_at(entry.first, unknown("key", key, keys));
    if (!seen.insert(key).second) throw error_at(entry.first, fmt::format("'{}' is given twice", key));
  }
}

YAML::Node Section::value(const std::string& key) const {
  if (!has(key)) throw error(fmt::format("{} needs the key '{}'", what_, key));
  return node_[key];
}

std::string Section::text(const std::string& key) const {
  if (!value(key).IsScalar()) throw error_at(key, fmt::format("'{}' needs a single value", key));
  return value(key).Scalar();
}

Section Section::section(const std::string& key) const { return {value(key), file_, "'" + key + "'"}; }

std::vector<Section> Section::list(const std::string& key, const std::string& what) const {
  const YAML::Node items = value(key);
  if (!items.IsSequence() || items.size() == 0) {
    throw error_at(key, fmt::format("'{}' must be a list, with a dash before each item", key));
  }
  std::vector<Section> sections;
  for (const YAML::Node& item : items) sections.emplace_back(item, file_, what);
  return sections;
}

Error Section::error_at(const std::string& key, const std::string& message) const {
  for (const auto& entry : node_) {
    if (entry.first.Scalar() == key) return error_at(entry.first, message);
  }
  return error(message);
}

Error Section::error_at(const YAML::Node& node, const std::string& message) const {
  return Error("{}:{}: {}", file_, std::max(node.Mark().line, 0) + 1, message);
}

std::string Section::unknown(const std::string& kind, const std::string& word,
                             const std::vector<std::string>& known) {
  return fmt::format("unknown {} '{}'; did you mean '{}'? The choices are: {}", kind, word,
                     nearest(word, known), listed(known));
}

YAML::Node parse_yaml(std::string text, const std::string& file) {
  // YAML allows a carriage return alone to end a line, but yaml-cpp doesn't.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::vector<YAML::Node> documents;
  try {
    documents = YAML::LoadAll(text);
  } catch (const YAML::Exception& error) {
    throw Error("{}:{}: this is not valid YAML: {}", file, error.mark.line + 1, error.msg);
  }
  std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
  if (documents.empty()) throw Error("{} is empty", file);
  if (documents.size() > 1) {
    throw Error("{}:{}: a second document starts here; keep one to a file", file,
                documents[1].Mark().line + 1);
  }
  return documents.front();
}

}  // namespace pragmanet
