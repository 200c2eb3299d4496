#include "io/lbann/readers.hpp"

#include <limits>

namespace pragmanet::lbann {
namespace {

constexpr Bounds<double> kShare{0, 1, "a fraction from 0 to 1"};
constexpr Bounds<Index> kColumn{std::numeric_limits<Index>::min(), kCountFromZero.most, "a column's number"};

/// `field` is "data_filename" or "label_filename". A gzip copy stands in for the file.
Path find_file(const Field& reader, const std::string& field, const Arguments& arguments) {
  const std::string role = reader["role"].text, option = fmt::format("--{}_{}", field, role);
  std::optional<Path> folder = arguments.path("--data_filedir_" + role);
  if (!folder) folder = arguments.path("--data_filedir");
  const Path own_folder = reader["data_filedir"].text;
  Path name = reader[field].text;
  if (name.is_absolute() && !own_folder.empty()) name = name.relative_path();  // LBANN joins them as text.
  if (name.is_absolute() && folder) name = name.filename();
  name = arguments.path(option).value_or(name);
  if (name.empty()) throw reader.error("the {} reader has no '{}'; add one, or give {}", role, field, option);

  const Path path = folder.value_or(own_folder) / name;
  std::error_code unreachable;
  for (const Path& candidate : {path, Path(path.string() + ".gz")}) {
    if (std::filesystem::is_regular_file(candidate, unreachable)) return candidate;
  }
  throw reader[field].error("there is no file {}; say where the data is with --data_filedir or {}",
                            path.string(), option);
}

void refuse_any(const Field& reader, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const Field field = reader[name]; field.is_set())
      throw field.error("'{}' is not supported in a {} reader", name, reader["name"].text);
  }
}

/// Whether it divides pixels by 255. It may do nothing else.
bool scales(const Field& preprocessor) {
  bool scale = false;
  for (const Field& field : preprocessor.fields) {
    if (!field["disable"].is_set()) scale |= scales(field);
    if (!field.is_set() || field.name == "disable_augmentation") continue;
    if (field.name != "scale")
      throw field.error("'{}' is not supported: an image_preprocessor may only scale", field.name);
    scale = true;
  }
  return scale;
}

TableLayout read_layout(const Field& reader, Task task, Remarks& remarks) {
  const Field separator = reader["separator"];
  if (separator.text.size() > 1)
    throw separator.error("the separator must be one character, not '{}'", separator.text);
  TableLayout layout{.separator = separator.is_set() ? separator.text.front() : ',',
                     .skipped_rows = reader["skip_rows"].number(kCountFromZero),
                     .skipped_columns = reader["skip_cols"].number(kCountFromZero),
                     .has_header = reader["has_header"].is_set()};
  const auto add_column = [&](const std::string& kind, bool needed) {
    const Field disabled = reader[fmt::format("disable_{}s", kind)];
    if (disabled.is_set() && needed)
      throw disabled.error("the model needs {}s, but the reader has '{}'", kind, disabled.name);
    if (disabled.is_set()) return;
    const Index column = reader[kind + "_col"].number(kColumn);
    if (needed) layout.truth = column;
    if (needed || column == layout.truth) return;
    layout.unused.push_back(column);
    remarks.insert(fmt::format(
        "the table's {} is its {} and so no input, as in LBANN; '{}: true' would make it one",
        column < 0 ? "last column" : fmt::format("column {} (counted from 0)", column), kind, disabled.name));
  };
  // The one that is needed comes first, since both are column 0 unless the file says otherwise.
  add_column(task == Task::regression ? "response" : "label", task != Task::reconstruction);
  add_column(task == Task::regression ? "label" : "response", false);
  return layout;
}

NamedSplit read_split(const Field& reader, Task task, const Arguments& arguments, Remarks& remarks) {
  NamedSplit split{.at_random = reader["shuffle"].is_set() && !reader["firstN"].is_set()};
  for (const char* name : {"percent_of_data_to_use", "train_or_test_percent"}) {
    if (reader[name].is_set()) split.share *= reader[name].number(kShare);
  }
  for (const char* name : {"absolute_sample_count", "max_sample_count"}) {
    if (const Index most = reader[name].number(kCountFromZero);
        most > 0 && (split.most == 0 || most < split.most))
      split.most = most;
  }
  const Field format = reader["name"];
  if (format.text == "csv") {
    refuse_any(reader, {"label_filename"});
    if (const Field preprocessor = reader["image_preprocessor"]; scales(preprocessor))
      throw preprocessor.error("'image_preprocessor' is not supported in a csv reader");
    if (const std::string option = "--label_filename_" + reader["role"].text; arguments.path(option))
      throw format.error("a csv reader takes no {}: its labels are a column", option);
    split.table = read_layout(reader, task, remarks);
  } else if (format.text == "mnist") {
    refuse_any(reader, {"separator", "skip_rows", "skip_cols", "has_header", "label_col", "response_col",
                        "disable_labels"});
    if (task == Task::regression)
      throw format.error("the model needs responses, but an mnist reader has only labels");
  } else {
    throw format.error("the reader '{}' is not supported; the choices are: csv, mnist", format.text);
  }
  split.samples = find_file(reader, "data_filename", arguments);
  if (!split.table) split.labels = find_file(reader, "label_filename", arguments);
  return split;
}

}  // namespace

Readers read_readers(const Field& data_reader, Task task, const Arguments& arguments, Remarks& remarks) {
  std::map<std::string, Field> by_role;
  for (const Field& reader : data_reader.all("reader")) {
    const Field role = reader["role"];
    if (role.text != "train" && role.text != "test") throw role.unsupported({"train", "test"});
    if (!by_role.emplace(role.text, reader).second)
      throw role.error("an earlier reader also has the role '{}'", role.text);
  }
  if (!by_role.contains("train")) throw data_reader.error("no reader has the role 'train'");
  const Field& train = by_role.at("train");
  Readers readers{.files = {read_split(train, task, arguments, remarks)},
                  .validation = train["validation_percent"].number(kBelowOne),
                  .shuffle = train["shuffle"].is_set(),
                  .raw_bytes = train["name"].text == "mnist" && !scales(train["image_preprocessor"])};
  if (!by_role.contains("test")) {
    for (const auto& [option, path] : arguments.paths) {
      if (path && option.ends_with("_test"))
        throw data_reader.error("{} is given, but no reader has the role 'test'", option);
    }
    return readers;
  }
  const Field& test = by_role.at("test");
  if (test["name"].text != train["name"].text ||
      scales(test["image_preprocessor"]) != scales(train["image_preprocessor"]))
    throw test.error("the test reader must have the train reader's 'name' and 'scale'");
  if (test["validation_percent"].is_set())
    remarks.insert("the test reader's validation_percent has no effect, as in LBANN");
  readers.files.test = read_split(test, task, arguments, remarks);
  return readers;
}

}  // namespace pragmanet::lbann
