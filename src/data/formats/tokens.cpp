// Token sequences as text. A line is a label, a tab, and token numbers with spaces between.
#include <sstream>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/discovery/packed.hpp"

namespace pragmanet {
namespace {

struct Line {
  std::string label;
  std::vector<double> tokens;
};

Line parse_line(std::string_view text, Index vocabulary, const std::function<std::string()>& place) {
  text = without_bom(text);
  const std::size_t tab = text.find('\t');
  if (tab == std::string_view::npos || text.find('\0') != std::string_view::npos) {
    throw Error("{} should be UTF-8 text: a label, a tab, and token numbers with spaces between", place());
  }
  Line line{std::string(trimmed(text.substr(0, tab)))};
  std::istringstream words{std::string(text.substr(tab + 1))};
  for (std::string word; words >> word;) {
    const std::optional<Index> token = parse_number<Index>(word);
    if (!token) throw Error("{} has '{}' where a token's number should be", place(), word);
    require_fit_value(*token, vocabulary, place);
    line.tokens.push_back(*token);
  }
  return line;
}

}  // namespace

Split read_tokens(const std::vector<Path>& files, const DataRequest& request) {
  const Index length = request.shape.size(), vocabulary = request.vocabulary,
              target_size = request.task == Task::regression ? 1 : 0;
  Records records;
  for (const Path& path : files) {
    InputFile file(path);
    records.begin_file(file);
    std::string text;
    for (Index number = 1, position = 0; file.read_line(text); ++number, position = file.position()) {
      if (trimmed(text).empty()) continue;
      const auto place = [&] { return fmt::format("{}:{}", path.string(), number); };
      const Line line = parse_line(text, vocabulary, place);
      records.add(position);
      if (request.task == Task::classification && line.label.empty()) throw Error("{} has no label", place());
      if (request.task == Task::classification) records.label(line.label);
      if (target_size > 0 && !parse_number<float>(line.label))
        throw Error("{} has '{}' where a number should be", place(), line.label);
    }
  }
  const auto decode = [=](InputFile& file, Index, std::uint8_t* values, float* targets) {
    std::string text;
    file.read_line(text);
    Line line = parse_line(text, vocabulary, [&] { return file.path().string(); });
    line.tokens.resize(length);
    for (Index i = 0; i < length; ++i) store_value(line.tokens[i], Element::float32, i, values);
    if (target_size > 0) *targets = parse_number<float>(line.label).value();
  };
  return {records.samples(request.shape, Element::float32, target_size, decode), records.label_names()};
}

}  // namespace pragmanet
