#include "io/yaml/document.hpp"

#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include <yaml-cpp/yaml.h>
#include "core/error.hpp"
#include "core/limits.hpp"

namespace pragmanet {
namespace {

/// Builds the documents from the parser's events, with every alias written out.
class SpecBuilder final : public YAML::EventHandler {
 public:
  explicit SpecBuilder(const std::string& file) : file_(std::make_shared<const std::string>(file)) {}

  /// At a stray comma, yaml-cpp would start empty documents for ever.
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (mark.pos == std::exchange(document_start_, mark.pos))
      throw YAML::ParserException(mark, "a stray comma");
    anchored_.clear();
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(start({}, mark, anchor, 1)); }
  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                const std::string& text) override {
    add(start(text, mark, anchor, 1 + std::ssize(text) / kLettersInAValue));
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!anchored_.contains(anchor))
      throw Error("{}:{}: this alias lies inside what it stands for", *file_, mark.line + 1);
    const Part& part = anchored_.at(anchor);
    require(std::ssize(open_) + part.depth, limits::kNesting, "levels of nesting", mark.line + 1);
    Part copy = start(part.spec, mark, YAML::NullAnchor, part.values);
    copy.depth = part.depth;
    add(std::move(copy));
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Spec::Kind::list, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Spec::Kind::keys, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

  std::vector<Spec> documents;  ///< Without the empty ones.

 private:
  static constexpr Index kLettersInAValue = 64;

  struct Part {
    Spec spec;
    YAML::anchor_t anchor;
    Index values, depth = 0;
    bool awaits_value = false;
  };

  void require(Index found, Index limit, const char* what, Index line) const {
    if (found > limit) throw Error("{}:{}: the limit is {} {}", *file_, line, limit, what);
  }

  void count(Index values, Index line) {
    require(values_ += values, limits::kYamlValues, "values, with every alias written out", line);
  }

  Part start(const Spec& spec, const YAML::Mark& mark, YAML::anchor_t anchor, Index values) {
    count(values, mark.line + 1);
    Part part{spec, anchor, values};
    part.spec.origin = {file_, mark.line + 1};
    return part;
  }

  void open(Spec::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    open_.push_back(start({}, mark, anchor, 1));
    open_.back().spec.kind = kind;
    open_.back().depth = 1;
    require(std::ssize(open_), limits::kNesting, "levels of nesting", mark.line + 1);
  }

  void close() {
    Part part = std::move(open_.back());
    open_.pop_back();
    add(std::move(part));
  }

  void add(Part part) {
    const Index line = part.spec.origin.line;
    if (part.anchor != YAML::NullAnchor)
      count(part.values, line), anchored_.emplace(part.anchor, part);  // A copy too.
    if (open_.empty() && part.spec.kind != Spec::Kind::empty) documents.push_back(std::move(part.spec));
    if (open_.empty()) return;
    Part& parent = open_.back();
    parent.values += part.values;
    parent.depth = std::max(parent.depth, part.depth + 1);
    if (parent.spec.kind == Spec::Kind::list) return parent.spec.push_back(std::move(part.spec));
    std::vector<Spec::Entry>& entries = parent.spec.entries;
    if (std::exchange(parent.awaits_value, !parent.awaits_value)) {
      entries.back().value = std::move(part.spec);
    } else {
      entries.push_back({part.spec.text, {}, line});
    }
    require(std::ssize(entries), limits::kYamlKeys, "keys in a mapping", line);
  }

  std::shared_ptr<const std::string> file_;
  int document_start_ = -1;
  Index values_ = 0;
  std::vector<Part> open_;
  std::map<YAML::anchor_t, Part> anchored_;
};

/// What holds only values, or lists of them, goes on one line.
void emit(const Spec& spec, YAML::Emitter& out) {
  const auto is_plain = [](const Spec& part) {
    return part.entries.empty() && (part.items.empty() || part.items.front().entries.empty());
  };
  if (spec.kind == Spec::Kind::empty) out << YAML::Null;
  if (spec.kind == Spec::Kind::value) out << spec.text;
  if (spec.kind == Spec::Kind::list) {
    out << (is_plain(spec) ? YAML::Flow : YAML::Block) << YAML::BeginSeq;
    for (const Spec& item : spec.items) emit(item, out);
    out << YAML::EndSeq;
  } else if (spec.kind == Spec::Kind::keys) {
    out << (std::ranges::all_of(spec.entries, is_plain, &Spec::Entry::value) ? YAML::Flow : YAML::Block)
        << YAML::BeginMap;
    for (const Spec::Entry& entry : spec.entries) emit(entry.value, out << entry.key);
    out << YAML::EndMap;
  }
}

/// Text from a web page often has one. It can't be seen, and the parser may stumble only lines later.
std::string note_on_no_break_space(std::string_view text) {
  const std::size_t at = text.find("\u00a0");
  if (at == std::string_view::npos) return "";
  return fmt::format("; line {} has a no-break space, which YAML takes for a letter",
                     1 + std::ranges::count(text.substr(0, at), '\n'));
}

}  // namespace

Spec parse_yaml(std::string text, const std::string& file) {
  // YAML allows a carriage return alone to end a line, but yaml-cpp doesn't.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  SpecBuilder builder(file);
  try {
    std::istringstream stream(text);
    for (YAML::Parser parser(stream); parser.HandleNextDocument(builder);) {
    }
  } catch (const YAML::Exception& error) {
    throw Error("{}:{}: this is not valid YAML: {}{}", file, error.mark.line + 1, error.msg,
                note_on_no_break_space(text));
  }
  std::vector<Spec>& documents = builder.documents;
  if (documents.empty()) throw Error("{} is empty", file);
  if (documents.size() > 1)
    throw Error("{}:{}: a second document starts here; keep one to a file", file, documents[1].origin.line);
  return std::move(documents.front());
}

std::string yaml_of(const Spec& spec) {
  YAML::Emitter out;
  emit(spec, out);
  return out.c_str();
}

}  // namespace pragmanet
