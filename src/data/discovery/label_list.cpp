#include "data/discovery/label_list.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/discovery/image_finder.hpp"
#include "data/discovery/split_names.hpp"
#include "data/formats/records.hpp"
#include "data/formats/table/rows.hpp"
#include "data/unicode/composed.hpp"

namespace pragmanet {

namespace {

char separator_of(const Path& list) {
  InputFile file(list);
  std::string line;
  while (file.read_line(line) && trimmed(line).empty()) {
  }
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

using Cells = std::vector<std::string>;

class ListReader {
 public:
  explicit ListReader(const Path& list)
      : file_(list), separator_(separator_of(list)), rows_(file_, separator_) {}

  /// After a space, the rest of a line is one cell.
  bool next(Cells& cells) {
    if (!rows_.next(row_)) return false;
    cells = row_.cells;
    if (separator_ != ' ' || cells.size() <= 2) return true;
    for (std::size_t i = 2; i < cells.size(); ++i) cells[1].append(1, ' ').append(cells[i]);
    cells.resize(2);
    return true;
  }

  Error fault(const std::string& cause) const {
    return Error("{}:{}: {}", file_.path().string(), row_.line, cause);
  }

 private:
  InputFile file_;
  char separator_;
  RowReader rows_;
  Row row_;
};

/// Finds pictures by the end of their path, their name, or their name without its extension.
class PictureIndex {
 public:
  explicit PictureIndex(const std::vector<Path>& pictures) {
    for (const Path& picture : pictures) {
      for (const Path& key :
           {picture.parent_path().filename() / picture.filename(), picture.filename(), picture.stem()})
        by_name_.emplace(composed(key), &picture);
    }
  }

  std::vector<const Path*> find(std::string cell) const {
    std::ranges::replace(cell, '\\', '/');
    const Path name = composed(cell);
    std::vector<const Path*> found;
    for (const Path& key : {name.parent_path().filename() / name.filename(), name.filename(),
                            is_picture(name) ? name.stem() : ""}) {
      for (auto [entry, end] = by_name_.equal_range(key); entry != end; ++entry)
        found.push_back(entry->second);
      if (!found.empty()) break;
    }
    return found;
  }

  bool is_named_in(const Cells& cells) const {
    return std::ranges::any_of(cells, [&](const std::string& cell) { return !find(cell).empty(); });
  }

 private:
  std::multimap<std::string, const Path*> by_name_;
};

bool is_bit(const std::string& cell) {
  return parse_number<double>(cell) == 0.0 || parse_number<double>(cell) == 1.0;
}

/// Which cells of a line have the picture and its class.
struct ListColumns {
  /// `first` is the first line under the header, if there is one.
  ListColumns(const Cells& header, const Cells& first, const PictureIndex& index, const Path& list,
              std::string& heading) {
    if (header.empty()) return;
    const auto names_picture = [&](const std::string& cell) { return !index.find(cell).empty(); };
    const auto whole_name = std::ranges::find_if(
        first, [&](const std::string& cell) { return is_picture(cell) && names_picture(cell); });
    const auto found =
        whole_name != first.end()
            ? whole_name
            : std::find_if(first.begin() + (header.front().empty() ? 1 : 0), first.end(), names_picture);
    picture = found == first.end() ? 0 : found - first.begin();

    std::vector<Index> others, usual;
    for (Index column = 0; column < std::ssize(header); ++column) {
      const std::string name = lower_case(header[column]);
      if (column == picture || name.empty()) continue;
      others.push_back(column);
      if (!heading.empty() && name == lower_case(heading)) {
        label = column;
        return;
      }
      if (std::ranges::count(kAnswerNames, name) > 0) usual.push_back(column);
    }
    const auto has_bit = [&](Index column) { return column < std::ssize(first) && is_bit(first[column]); };
    if (heading.empty() && usual.empty() && others.size() > 1 && std::ranges::all_of(others, has_bit)) {
      for (const Index column : others) one_hot[column] = header[column];
    } else if (usual.size() == 1 || (heading.empty() && others.size() == 1)) {
      label = usual.empty() ? others.front() : usual.front();
      if (!heading.empty())
        notice(fmt::format("{} has no column '{}', so '{}' gives its classes", list.string(), heading,
                           header[label]));
      if (heading.empty()) heading = header[label];
    } else {
      throw Unlabelled(
          "{} has {}; name the one with the classes with --label. It has: {}", list.string(),
          heading.empty() ? "no one column named label, class, target or y" : "no column '" + heading + "'",
          listed(header));
    }
  }

  Cells marked_in(const Cells& cells, const ListReader& reader) const {
    Cells marked;
    for (const auto& [column, name] : one_hot) {
      if (column >= std::ssize(cells) || !is_bit(cells[column]))
        throw reader.fault("the column '" + name + "' must be 0 or 1");
      if (parse_number<double>(cells[column]) == 1.0) marked.push_back(name);
    }
    return marked;
  }

  std::string class_in(const Cells& cells, const ListReader& reader) const {
    const Cells marked = marked_in(cells, reader);
    if (!one_hot.empty() && marked.size() != 1)
      throw reader.fault(
          fmt::format("this picture has {}, and must have one unless the loss is binary_cross_entropy",
                      counted(std::ssize(marked), "class")));
    if (!one_hot.empty()) return marked.front();
    if (label < std::ssize(cells) && !cells[label].empty()) return without_boxes(cells[label]);
    throw reader.fault(
        cells.size() == 1 && parse_number<Index>(cells.front())
            ? "ImageNet's list of bare numbers counts classes in another order; use LOC_val_solution.csv"
            : "a line must be a picture's name and its class");
  }

  Index picture = 0, label = 1;
  std::map<Index, std::string> one_hot;  ///< A column for each class, as Roboflow writes them.
};

using CellsByPicture = std::map<Path, Cells>;

/// Spaces part the names in a cell only if no cell has a mark that does.
std::map<Path, std::string> tag_sets_of(const CellsByPicture& all, bool are_names, bool& marked) {
  constexpr std::string_view kMarks = ";|,";
  marked = marked || std::ranges::any_of(all, [&](const auto& entry) {
             return std::ranges::any_of(entry.second, [&](const std::string& cell) {
               return cell.find_first_of(kMarks) != std::string::npos;
             });
           });
  const std::string_view separators = are_names ? "" : marked ? kMarks : " ";
  std::map<Path, std::string> sets;
  for (const auto& [picture, cells] : all) {
    std::set<std::string> names;
    for (std::string cell : cells) {
      std::ranges::replace_if(
          cell, [&](char letter) { return separators.find(letter) != std::string::npos; }, '\0');
      for (const std::string& name : tags_in(cell)) names.insert(composed(std::string(trimmed(name))));
    }
    names.erase("");
    sets[picture] = tag_set(names);
  }
  return sets;
}

}  // namespace

std::string tag_set(const std::set<std::string>& names) {
  std::string set;
  for (const std::string& name : names) set += name + '\0';
  return set;
}

std::vector<std::string> tags_in(const std::string& set) {
  std::vector<std::string> names = split(set, '\0');
  std::erase(names, "");
  return names;
}

bool names_any_of(const Path& list, const std::vector<Path>& pictures) {
  constexpr Index kLines = 20;
  const PictureIndex index(pictures);
  ListReader reader(list);
  Cells cells;
  for (Index line = 0; line < kLines && reader.next(cells); ++line) {
    if (index.is_named_in(cells)) return true;
  }
  return false;
}

ClassTree read_label_list(const Path& list, bool shared, ListStyle& style, const std::vector<Path>& pictures,
                          std::string& heading) {
  const PictureIndex index(pictures);
  ListReader reader(list);
  Cells header, cells;
  bool more = reader.next(cells);
  if (more && !index.is_named_in(cells) && !is_picture(cells.front()) &&
      !parse_number<Index>(cells.front())) {
    header = cells;
    more = reader.next(cells);
  }
  if (more && header.empty() && cells.size() == 1 && is_picture(cells.front()))
    throw Unlabelled("{} names pictures, but no classes", list.string());
  const ListColumns columns(more ? header : Cells{}, cells, index, list, heading);

  std::map<Path, std::string> labels;
  const bool several = style.several;
  CellsByPicture tags;
  for (; more; more = reader.next(cells)) {
    const std::string label = several ? "" : composed(columns.class_in(cells, reader)),
                      name = columns.picture < std::ssize(cells) ? cells[columns.picture] : "";
    const std::vector<const Path*> found = index.find(name);
    if (found.size() != 1)
      throw reader.fault(
          fmt::format("there are {} named like {}", counted(std::ssize(found), "picture"), name));
    if (several) {
      Cells& own = tags[*found.front()];
      std::ranges::copy(columns.marked_in(cells, reader), std::back_inserter(own));
      const Index width = header.empty() ? 2 : std::ssize(header);
      if (std::ssize(cells) > width && (columns.label + 1 < width || !columns.one_hot.empty()))
        throw reader.fault("this line has more cells than the header; put several classes in quotes");
      if (columns.one_hot.empty() && columns.label < std::ssize(cells)) own.push_back(cells[columns.label]);
      for (Index i = width; i < std::ssize(cells); ++i) own.back() += cells[i].empty() ? "" : ',' + cells[i];
    }
    // A list of boxes has a line for each.
    if (const std::string& earlier = labels.emplace(*found.front(), label).first->second; earlier != label)
      throw reader.fault(fmt::format("{} was listed before, as '{}'", name, earlier));
  }
  if (several) labels = tag_sets_of(tags, !columns.one_hot.empty(), style.marked);
  ClassTree classes;
  std::vector<Path> unlabelled;
  for (const Path& picture : pictures)
    (labels.contains(picture) ? classes[labels[picture]] : unlabelled).push_back(picture);
  if (classes.empty() || (!shared && !unlabelled.empty())) {
    throw Error("{} has no label for {}, such as {}", list.string(),
                counted(std::ssize(unlabelled), "picture"),
                unlabelled.empty() ? "" : unlabelled.front().string());
  }
  return classes;
}

}  // namespace pragmanet
