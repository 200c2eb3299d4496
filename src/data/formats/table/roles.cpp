#include "data/formats/table/columns.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/text.hpp"
#include "data/discovery/split_names.hpp"
#include "data/formats/records.hpp"
#include "data/unicode/composed.hpp"

namespace pragmanet {
namespace {

/// Such as "id", "image_id" and "PassengerId", and the index that pandas and R write.
bool names_a_row(const std::string& heading) {
  const std::string name = lower_case(heading);
  const bool camel = heading.size() > 2 && (heading.ends_with("Id") || heading.ends_with("ID")) &&
                     std::islower(static_cast<unsigned char>(heading[heading.size() - 3])) != 0;
  return camel || name == "id" || name == "index" || name == "idx" || name.starts_with("unnamed: 0") ||
         name.ends_with("_id") || name.ends_with(" id") || name.ends_with("-id") || name.ends_with(".id");
}

class Roles {
 public:
  Roles(Columns& columns, const Path& path, const DataRequest& request)
      : columns_(columns), path_(path), request_(request), named_(!columns.names.empty()) {
    for (Index column = 0; named_ && column < columns.width; ++column)
      free_[key(columns.names[column])].insert(column);
  }

  void assign() {
    const bool known = named_ && !request_.headings.inputs.empty();
    if (known && request_.input_field.empty()) columns_.inputs = take_inputs(request_.headings.inputs);
    if (!request_.input_field.empty()) columns_.inputs = take_given(request_.input_field, "--feature");
    const bool only_inputs = !named_ && !request_.any_size && columns_.width == request_.shape.size();
    if (!only_inputs) find_answers(known);
    if (columns_.inputs.empty()) take_the_rest();
    if (columns_.truths.empty() && request_.task != Task::reconstruction) refuse_for_lack_of_answers();
    if (columns_.truths.size() > 1 && request_.task == Task::classification)
      throw Error("a class is one column, but --label names {}", columns_.truths.size());
    if (columns_.inputs.empty()) throw Error("{} has no column of inputs", path_.string());
  }

 private:
  static std::string key(const std::string& heading) { return lower_case(composed(heading)); }

  bool has(const std::string& heading) const {
    const auto found = free_.find(key(heading));
    return found != free_.end() && !found->second.empty();
  }

  /// The first free column with this heading, in these very letters if there is one.
  Index take(const std::string& heading) {
    std::set<Index>& alike = free_.at(key(heading));
    const auto exact =
        std::ranges::find(alike, heading, [&](Index column) -> auto& { return columns_.names[column]; });
    const Index column = alike.extract(exact == alike.end() ? alike.begin() : exact).value();
    taken_.insert(column);
    return column;
  }

  std::vector<Index> take_inputs(const std::vector<std::string>& headings) {
    std::vector<Index> found;
    std::vector<std::string> missing;
    for (const std::string& heading : headings)
      has(heading) ? found.push_back(take(heading)) : missing.push_back("'" + heading + "'");
    if (missing.empty()) return found;
    throw Error(
        "{} lacks {} that the model is trained on: {}; rename its columns, or name the inputs with --feature",
        path_.string(), counted(std::ssize(missing), "column"), listed(missing));
  }

  /// By a heading, a number from 1, "first" or "last".
  std::optional<Index> take_word(const std::string& word) {
    if (has(word)) return take(word);
    const Index number = word == "first"  ? 1
                         : word == "last" ? columns_.width
                                          : parse_number<Index>(word).value_or(0);
    if (number < 1 || number > columns_.width || !taken_.insert(number - 1).second) return std::nullopt;
    if (named_) free_.at(key(columns_.names[number - 1])).erase(number - 1);
    return number - 1;
  }

  /// An option's words have commas between them.
  std::vector<Index> take_given(const std::string& words, const std::string& option) {
    std::vector<Index> found;
    for (const std::string& word : has(words) ? std::vector{words} : split(words, ',')) {
      const std::optional<Index> column = take_word(word);
      if (!column) {
        throw Error("{} has no column '{}'; {} takes first, last, a number from 1 to {}{}", path_.string(),
                    word, option, columns_.width, named_ ? ", or one of: " + listed(columns_.names) : "");
      }
      found.push_back(*column);
    }
    return found;
  }

  void find_answers(bool inputs_known) {
    const std::vector<std::string>& saved = request_.headings.answers;
    if (named_ && !saved.empty() && std::ranges::all_of(saved, std::bind_front(&Roles::has, this))) {
      for (const std::string& heading : saved) columns_.truths.push_back(take(heading));
    } else if (inputs_known && (request_.task == Task::reconstruction || unexplained().empty())) {
      return;
    } else if (!request_.label_field.empty()) {
      columns_.truths = take_given(request_.label_field, "--label");
    } else {
      find_usual_answer();
    }
  }

  void find_usual_answer() {
    std::vector<std::string> found;
    std::ranges::copy_if(kAnswerNames, std::back_inserter(found), std::bind_front(&Roles::has, this));
    if (has("y") && has("x") && (found.size() > 1 || has("z"))) found.pop_back();  // A coordinate.
    if (found.size() > 1)
      throw Error("{} has more than one column that could be the answer ({}); name it with --label",
                  path_.string(), listed(found));
    if (!found.empty()) columns_.truths = {take(found.front())};
  }

  bool is_row_name(Index column) const {
    return named_ && (names_a_row(columns_.names[column]) || (column == 0 && columns_.names.front().empty()));
  }

  /// The columns that have no role yet, and don't just name their row.
  std::vector<Index> unexplained() const {
    std::vector<Index> rest;
    for (Index column = 0; column < columns_.width; ++column) {
      if (!taken_.contains(column) && !is_row_name(column)) rest.push_back(column);
    }
    return rest;
  }

  void take_the_rest() {
    std::vector<Index> all;
    std::vector<std::string> row_names;
    for (Index column = named_ && columns_.names.front().empty() ? 1 : 0; column < columns_.width; ++column) {
      if (taken_.contains(column)) continue;
      all.push_back(column);
      if (is_row_name(column)) row_names.push_back("'" + columns_.names[column] + "'");
    }
    // Weights with no record of their scale were trained on every column.
    const bool every = request_.scale.kind == Scale::Kind::by_type &&
                       (request_.any_size || std::ssize(all) == request_.shape.size());
    columns_.inputs = every ? all : unexplained();
    taken_.insert(all.begin(), all.end());
    if (!every && !row_names.empty()) {
      notice(fmt::format("left out what only names a row of {}: {}; --feature names the inputs",
                         path_.string(), listed(row_names)));
    }
  }

  [[noreturn]] void refuse_for_lack_of_answers() const {
    const std::vector<std::string>& saved = request_.headings.answers;
    const std::string fault = fmt::format(
        "{} has no column named {}; say which holds the answer with --label first, last, its number or its "
        "name",
        path_.string(), saved.empty() ? "label, class, target or y" : listed(saved));
    const bool sized = request_.any_size || std::ssize(columns_.inputs) == request_.shape.size();
    if (sized && unexplained().empty()) throw Unlabelled("{}", fault);
    throw Error("{}", fault);
  }

  Columns& columns_;
  const Path& path_;
  const DataRequest& request_;
  bool named_;
  std::map<std::string, std::set<Index>> free_;  // By heading.
  std::set<Index> taken_;
};

}  // namespace

void assign_roles(Columns& columns, const Path& path, const DataRequest& request) {
  Roles(columns, path, request).assign();
}

}  // namespace pragmanet
