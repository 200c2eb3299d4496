#include "data/label_list.hpp"

#include <algorithm>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/image_finder.hpp"
#include "data/packed.hpp"

namespace pragmanet {

namespace {

/// Takes the text before `mark` off the front of the line, and the mark too.
std::string_view take_until(std::string_view& line, char mark) {
  const std::string_view text = line.substr(0, line.find(mark));
  line.remove_prefix(std::min(text.size() + 1, line.size()));
  return text;
}

/// A cell may be in quotes, inside which a quote is doubled. libcsv is optional, and pictures don't need it.
std::string take_cell(std::string_view& line, char separator) {
  line = trimmed(line);
  if (!line.starts_with('"')) return std::string(trimmed(take_until(line, separator)));
  std::string cell;
  while (line.starts_with('"')) {
    line.remove_prefix(1);
    cell += take_until(line, '"');
    if (line.starts_with('"')) cell += '"';
  }
  take_until(line, separator);
  return std::string(trimmed(cell));
}

char separator_in(std::string_view line) {
  for (const char separator : {'\t', ';', '|', ','}) {
    if (line.find(separator) != std::string_view::npos) return separator;
  }
  return ' ';
}

/// In ImageNet's list, the four numbers of a box follow the class.
std::string without_boxes(const std::string& cell) {
  const std::vector<std::string> words = split(cell, ' ');
  const bool boxed = words.size() > 4 && std::all_of(&words[1], &words[4] + 1, parse_number<Index>);
  return boxed ? words.front() : cell;
}

}  // namespace

std::optional<Path> find_label_list(const Path& folder) {
  std::vector<Path> lists;
  for (const Path& place : {folder, folder.parent_path()}) {
    for (const Path& file : visible_files(place.empty() ? "." : place, 0)) {
      const std::vector<std::string> words = words_in(file.filename());
      const auto has = [&](std::initializer_list<const char*> wanted) { return has_word(words, wanted); };
      const bool for_testing = lower_case(folder.filename()).starts_with("test");
      if (has({"txt", "csv", "tsv"}) && !has({"readme"}) &&
          (place == folder || (for_testing ? has({"test"}) : has({"val", "valid", "validation"}))))
        lists.push_back(file);
    }
  }
  if (lists.size() > 1)
    throw Error("{} has more than one list of labels: {}; keep one", folder.string(),
                listed({lists.begin(), lists.end()}));
  return lists.empty() ? std::nullopt : std::optional(lists.front());
}

std::map<std::string, std::vector<Path>> read_label_list(const Path& list,
                                                         const std::vector<Path>& pictures) {
  std::multimap<std::string, Path> by_name;
  for (const Path& picture : pictures)
    by_name.insert({{picture.filename(), picture}, {picture.stem(), picture}});
  std::set<Path> unlabelled(pictures.begin(), pictures.end());

  std::map<std::string, std::vector<Path>> classes;
  InputFile file(list);
  std::string text;
  char separator = 0;
  for (Index number = 1; file.read_line(text); ++number) {
    const auto fault = [&](const std::string& cause) {
      return Error("{}:{}: {}", list.string(), number, cause);
    };
    if (text.find('\0') != std::string::npos)
      throw fault("this is not UTF-8 text; save the list in that encoding");
    std::string_view line = trimmed(text);
    if (line.find_first_not_of("\t;|,\" ") == std::string_view::npos) continue;
    const bool may_be_header = separator == 0;
    if (may_be_header) separator = separator_in(line);
    const Path name = Path(take_cell(line, separator)).filename();
    const std::string label = without_boxes(take_cell(line, separator == ' ' ? '\t' : separator));
    if (label.empty()) {
      throw fault(
          parse_number<Index>(name.native())
              ? "ImageNet's list of bare numbers counts classes in another order; use LOC_val_solution.csv"
              : "a line must be a picture's name and its class");
    }
    const std::string key = by_name.contains(name) ? name : name.stem();
    if (!by_name.contains(key) && may_be_header) continue;
    if (by_name.count(key) != 1)
      throw fault(
          fmt::format("there are {} named like {}", counted(by_name.count(key), "picture"), name.string()));
    const Path& picture = by_name.find(key)->second;
    if (unlabelled.erase(picture) == 0) throw fault(name.string() + " was listed before");
    classes[label].push_back(picture);
  }
  if (!unlabelled.empty()) {
    throw Error("{} has no label for {}, such as {}", list.string(),
                counted(std::ssize(unlabelled), "picture"), unlabelled.begin()->string());
  }
  for (auto& entry : classes) std::ranges::sort(entry.second);
  return classes;
}

}  // namespace pragmanet
