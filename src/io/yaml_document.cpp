#include "io/yaml_document.hpp"

#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace pragmanet {
namespace {

/// Counts values as if every alias were written out.
class Measure final : public YAML::EventHandler {
 public:
  explicit Measure(const std::string& file) : file_(file) {}

  /// At a stray comma, yaml-cpp would start empty documents for ever.
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (mark.pos == std::exchange(document_start_, mark.pos))
      throw YAML::ParserException(mark, "a stray comma");
    sizes_.clear();
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(mark, sizes_[anchor] = 1); }
  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                const std::string& text) override {
    add(mark, sizes_[anchor] = 1 + std::ssize(text) / kLettersInAValue);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!sizes_.contains(anchor))
      throw Error("{}:{}: this alias lies inside what it stands for", file_, mark.line + 1);
    add(mark, sizes_[anchor]);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(mark, anchor, false);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(mark, anchor, true);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  static constexpr Index kLettersInAValue = 64;

  struct Collection {
    YAML::anchor_t anchor;
    bool is_mapping;
    Index values_before, items = 0;
  };

  void require(Index found, Index limit, const char* what, const YAML::Mark& mark) const {
    if (found > limit) throw Error("{}:{}: the limit is {} {}", file_, mark.line + 1, limit, what);
  }

  void add(const YAML::Mark& mark, Index values) {
    require(values_ += values, limits::kYamlValues, "values, with every alias written out", mark);
    if (!open_.empty() && open_.back().is_mapping)
      require(ceil_div(++open_.back().items, 2), limits::kYamlKeys, "keys in a mapping", mark);
  }

  void open(const YAML::Mark& mark, YAML::anchor_t anchor, bool is_mapping) {
    add(mark, 1);
    open_.push_back({anchor, is_mapping, values_ - 1});
    require(std::ssize(open_), limits::kNesting, "levels of nesting", mark);
  }

  void close() {
    sizes_[open_.back().anchor] = values_ - open_.back().values_before;
    open_.pop_back();
  }

  const std::string& file_;
  int document_start_ = -1;
  Index values_ = 0;
  std::vector<Collection> open_;
  std::map<YAML::anchor_t, Index> sizes_;
};

/// Text from a web page often has one. It can't be seen, and the parser may stumble only lines later.
std::string note_on_no_break_space(std::string_view text) {
  const std::size_t at = text.find("\u00a0");
  if (at == std::string_view::npos) return "";
  return fmt::format("; line {} has a no-break space, which YAML takes for a letter",
                     1 + std::ranges::count(text.substr(0, at), '\n'));
}

}  // namespace

YAML::Node parse_yaml(std::string text, const std::string& file) {
  // YAML allows a carriage return alone to end a line, but yaml-cpp doesn't.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::vector<YAML::Node> documents;
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (Measure measure(file); parser.HandleNextDocument(measure);) {
    }
    documents = YAML::LoadAll(text);
  } catch (const YAML::Exception& error) {
    throw Error("{}:{}: this is not valid YAML: {}{}", file, error.mark.line + 1, error.msg,
                note_on_no_break_space(text));
  }
  std::vector<YAML::Node> filled;
  std::ranges::copy_if(documents, std::back_inserter(filled),
                       [](const YAML::Node& document) { return !document.IsNull(); });
  if (filled.empty()) throw Error("{} is empty", file);
  if (filled.size() > 1)
    throw Error("{}:{}: a second document starts here; keep one to a file", file, filled[1].Mark().line + 1);
  return filled.front();
}

}  // namespace pragmanet
