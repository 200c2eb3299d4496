#include "data/label_list.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/image_files.hpp"
#include "data/packed.hpp"

namespace pragmanet {

std::optional<Path> find_label_list(const Path& folder) {
  std::vector<Path> lists;
  for (const Path& place : {folder, folder.parent_path()}) {
    for (const Path& file : visible_files(place.empty() ? "." : place, 0)) {
      const std::vector<std::string> words = words_in(file.filename());
      const auto has = [&](std::initializer_list<const char*> wanted) {
        return std::ranges::find_first_of(words, wanted) != words.end();
      };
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
  std::map<std::string, Path> unlabelled;
  for (const Path& picture : pictures) unlabelled[picture.stem()] = picture;
  std::map<std::string, std::vector<Path>> classes;
  InputFile file(list);
  std::string line;
  for (Index number = 1, rows = 0; file.read_line(line); ++number) {
    std::erase(line, '"');
    std::ranges::replace_if(
        line, [](char letter) { return letter == ',' || letter == ';' || letter == '\t'; }, ' ');
    std::vector<std::string> words = split(trimmed(line), ' ');
    std::erase(words, "");
    if (words.empty()) continue;
    if (words.size() < 2) {
      throw Error(
          "{}:{}: a line must be a picture's name and its class. ImageNet's list of bare numbers counts "
          "classes in another order; use LOC_val_solution.csv",
          list.string(), number);
    }
    const Path name = Path(words[0]).filename();
    const auto found = unlabelled.find(unlabelled.contains(name) ? name : name.stem());
    if (found == unlabelled.end() && rows++ == 0 && classes.empty()) continue;
    if (found == unlabelled.end())
      throw Error("{}:{}: there is no picture {}, or it was listed before", list.string(), number, words[0]);
    classes[words[1]].push_back(found->second);
    unlabelled.erase(found);
  }
  if (!unlabelled.empty()) {
    throw Error("{} has no label for {}, such as {}", list.string(),
                counted(std::ssize(unlabelled), "picture"), unlabelled.begin()->second.string());
  }
  for (auto& entry : classes) std::ranges::sort(entry.second);
  return classes;
}

}  // namespace pragmanet
